"""Opens devices and starts mocks."""
