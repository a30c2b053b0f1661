"""A USBTMC instrument behind PyUSB, in the place of libusb. It follows the USBTMC 1.0 standard."""

import errno
import importlib
import struct
import sys
from array import array
from types import SimpleNamespace

import usb.backend
import usb.backend.libusb1
import usb.core

ADDRESS = "USB0::0x2A8D::0x0001::MY123::INSTR"
_OUT, _IN, _PACKET_BYTES = 0x01, 0x82, 512
_REQUEST = 2
_GET_DESCRIPTOR, _GET_CAPABILITIES = 6, 7
_NO_TRANSFER_IN_PROGRESS = 0x81


class _Descriptor(SimpleNamespace):
    def __getattr__(self, _):
        return 0


class UsbInstrument(usb.backend.IBackend):
    """The one device on the bus. `answer(line)` gives the text to send back, or None.

    Its unread answers wait for whoever reads next, as on instruments that ignore IEEE 488.2.
    """

    def __init__(self, answer, monkeypatch):
        self._answer, self._heard, self._request = answer, b"", None
        self.unread, self.denied = [], False
        monkeypatch.setattr(usb.backend.libusb1, "get_backend", lambda **_: self)
        importlib.import_module("pyvisa_py")
        if "pyvisa_py.usb" not in sys.modules:
            # On a host with no libusb, pyvisa-py gave USB up when it was first imported.
            importlib.import_module("pyvisa_py.usb")

    def enumerate_devices(self):
        return ["instrument"]

    def get_device_descriptor(self, dev):
        return _Descriptor(idVendor=0x2A8D, idProduct=1, iSerialNumber=3, bNumConfigurations=1)

    def get_configuration_descriptor(self, dev, config):
        return _Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, dev, intf, alt, config):
        if alt:
            raise IndexError
        return _Descriptor(bNumEndpoints=2, bInterfaceClass=0xFE, bInterfaceSubClass=3)

    def get_endpoint_descriptor(self, dev, ep, intf, alt, config):
        address = (_OUT, _IN)[ep]
        return _Descriptor(bEndpointAddress=address, bmAttributes=2, wMaxPacketSize=_PACKET_BYTES)

    def open_device(self, dev):
        if self.denied:
            raise usb.core.USBError("Access denied (insufficient permissions)", -3, errno.EACCES)
        return dev

    def get_configuration(self, dev_handle):
        return 1

    def _do_nothing(self, *_):
        pass

    close_device = claim_interface = release_interface = _do_nothing
    set_configuration = set_interface_altsetting = reset_device = _do_nothing

    def ctrl_transfer(self, dev_handle, kind, request, value, index, data, timeout):
        if (kind, request) == (0x80, _GET_DESCRIPTOR):
            text = "MY123".encode("utf-16-le") if value & 0xFF else b"\x09\x04"
            return _fill(data, bytes([len(text) + 2, 3]) + text)
        if request == _GET_CAPABILITIES:
            return _fill(data, b"\x01".ljust(24, b"\0"))
        return _fill(data, bytes([_NO_TRANSFER_IN_PROGRESS, 0]))

    def bulk_write(self, dev_handle, ep, intf, data, timeout):
        kind, tag, size, flags = struct.unpack_from("<BBxxLB", data)
        if kind == _REQUEST:
            self._request = tag, size
        else:
            self._heard += bytes(data[12 : 12 + size])
            if flags & 1:
                line, self._heard = self._heard.decode().strip(), b""
                if (text := self._answer(line)) is not None:
                    self.unread.append(f"{text}\n".encode())
        return len(data)

    def bulk_read(self, dev_handle, ep, intf, buff, timeout):
        if not self.unread:
            raise usb.core.USBError("Operation timed out", -7, errno.ETIMEDOUT)
        tag, size = self._request
        whole = self.unread.pop(0)
        part, rest = whole[:size], whole[size:]
        if rest:
            self.unread.insert(0, rest)
        header = struct.pack("<BBBxLBxxx", _REQUEST, tag, 255 - tag, len(part), not rest)
        return _fill(buff, header + part)


def _fill(buffer, content):
    assert len(content) <= len(buffer)
    buffer[: len(content)] = array("B", content)
    return len(content)
