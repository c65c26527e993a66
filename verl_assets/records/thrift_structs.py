"""A parquet file's footer and page headers, as plain values. They are Thrift structs."""

from typing import IO, Any

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TFileObjectTransport, TMemoryBuffer

Struct = dict[int, tuple[int, Any]]
"""Each field's number, with its Thrift type and value. A list is its items' type and the items."""

_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}


def decode(stream: IO[bytes]) -> Struct:
    """Reads up to the struct's end, and no further."""
    return dict(_read(TCompactProtocol(TFileObjectTransport(stream)), TType.STRUCT))


def encode(struct: Struct) -> bytes:
    """A struct within it may be given as the bytes that it was already encoded to."""
    buffer = TMemoryBuffer()
    _write(TCompactProtocol(buffer), TType.STRUCT, struct)
    return bytes(buffer.getvalue())


def _read(protocol: Any, kind: int) -> Any:
    if kind == TType.STRUCT:
        protocol.readStructBegin()
        fields = {}
        while (header := protocol.readFieldBegin())[1] != TType.STOP:
            fields[header[2]] = header[1], _read(protocol, header[1])
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return fields
    if kind == TType.LIST:
        item, size = protocol.readListBegin()
        items = [_read(protocol, item) for _ in range(size)]
        protocol.readListEnd()
        return item, items
    return getattr(protocol, f"read{_SCALARS[kind]}")()


def _write(protocol: Any, kind: int, value: Any) -> None:
    if kind == TType.STRUCT and isinstance(value, bytes):
        protocol.trans.write(value)
    elif kind == TType.STRUCT:
        protocol.writeStructBegin("")
        for number, (field_kind, field) in value.items():
            protocol.writeFieldBegin("", field_kind, number)
            _write(protocol, field_kind, field)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    elif kind == TType.LIST:
        protocol.writeListBegin(value[0], len(value[1]))
        for item in value[1]:
            _write(protocol, value[0], item)
        protocol.writeListEnd()
    else:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)
