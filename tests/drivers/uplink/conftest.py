from tests.drivers.radio.conftest import gnuradio, soapy, soapy_environment  # noqa: F401
