import numpy as np
import onnx

from edgemark.backends.onnx_encoding import INPUT_NAME, OUTPUT_NAME, encode_model, encode_node


def test_encoded_model_passes_onnx_checker():
    constant = np.arange(300, dtype=np.uint8).reshape(1, 1, 1, 300)
    nodes = [
        encode_node("Concat", [INPUT_NAME, "constant"], "joined", axis=2),
        encode_node("Transpose", ["joined"], OUTPUT_NAME, perm=(0, 3, 1, 2)),
    ]
    model = onnx.load_from_string(encode_model(nodes, {"constant": constant}))
    onnx.checker.check_model(model, full_check=True)
    assert np.array_equal(onnx.numpy_helper.to_array(model.graph.initializer[0]), constant)
    assert [onnx.helper.get_attribute_value(node.attribute[0]) for node in model.graph.node] == [2, [0, 3, 1, 2]]
