"""Serialises small ONNX graphs. The `onnx` package is larger than edgemark, and the library does not require it.

The numbers are the field numbers of onnx.proto.
"""

from collections.abc import Mapping, Sequence

import numpy as np

Constants = Mapping[str, np.ndarray | np.generic]
INPUT_NAME, OUTPUT_NAME = "input", "output"
CONTRIB_DOMAIN = "com.microsoft"  # of ONNX Runtime's non-standard operators
_IR_VERSION = 8
_OPSET_VERSIONS = {"": 17, CONTRIB_DOMAIN: 1}
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}
_INT_ATTRIBUTE, _INTS_ATTRIBUTE = 2, 7
_VARINT_WIRE_TYPE, _LENGTH_WIRE_TYPE = 0, 2


def encode_node(
    operator: str, inputs: Sequence[str], output: str, domain: str = "", **attributes: int | Sequence[int]
) -> bytes:
    """Serialises a NodeProto with one output."""
    encoded_attributes = [_encode_attribute(name, value) for name, value in attributes.items()]
    return _encode_message({1: inputs, 2: [output], 4: [operator], 5: encoded_attributes, 7: [domain]})


def encode_model(nodes: Sequence[bytes], constants: Constants) -> bytes:
    """Serialises a ModelProto whose `nodes` compute OUTPUT_NAME from INPUT_NAME. Both are 4-D uint8 tensors."""
    tensors = [_encode_tensor(name, np.asarray(values)) for name, values in constants.items()]
    graph = _encode_message(
        {1: nodes, 2: ["edgemark"], 5: tensors, 11: [_encode_value(INPUT_NAME)], 12: [_encode_value(OUTPUT_NAME)]}
    )
    opsets = [_encode_message({1: [domain], 2: [version]}) for domain, version in _OPSET_VERSIONS.items()]
    return _encode_message({1: [_IR_VERSION], 7: [graph], 8: opsets})


def _encode_attribute(name: str, value: int | Sequence[int]) -> bytes:
    if isinstance(value, int):
        return _encode_message({1: [name], 3: [value], 20: [_INT_ATTRIBUTE]})
    return _encode_message({1: [name], 8: value, 20: [_INTS_ATTRIBUTE]})


def _encode_tensor(name: str, values: np.ndarray) -> bytes:
    raw_data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    return _encode_message({1: values.shape, 2: [_ELEMENT_TYPES[values.dtype.name]], 8: [name], 9: [raw_data]})


def _encode_value(name: str) -> bytes:
    unknown_shape = _encode_message({1: [b""] * 4})
    tensor_type = _encode_message({1: [_ELEMENT_TYPES["uint8"]], 2: [unknown_shape]})
    return _encode_message({1: [name], 2: [_encode_message({1: [tensor_type]})]})


def _encode_message(fields: Mapping[int, Sequence[int | str | bytes]]) -> bytes:
    """`fields` has the values of each field number. A nested message is given as its bytes."""
    return b"".join(_encode_field(number, value) for number, values in fields.items() for value in values)


def _encode_field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _encode_varint(number << 3 | _VARINT_WIRE_TYPE) + _encode_varint(value)
    payload = value.encode() if isinstance(value, str) else value
    return _encode_varint(number << 3 | _LENGTH_WIRE_TYPE) + _encode_varint(len(payload)) + payload


def _encode_varint(value: int) -> bytes:
    """`value` must not be negative."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)
