from tests.drivers.carriage.conftest import connect, private_lock_folder, stack, start_mock  # noqa: F401
