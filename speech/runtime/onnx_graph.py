"""Writes an ONNX graph whose weights go to disk as they are added, so a large model needs little memory."""

from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
EXTERNAL_BYTES = 1024  # a smaller tensor stays in the graph, where shape inference can read it


class GraphWriter:
    """Values are named by strings. The weights lie in a file beside `path`."""

    def __init__(self, path: Path) -> None:
        self._path, self._weights_path = path, path.with_suffix(".weights")
        self._weights: list[TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def weight(self, array: NDArray[Any]) -> str:
        name = f"weight.{len(self._weights)}"
        if array.nbytes < EXTERNAL_BYTES:
            self._weights.append(onnx.numpy_helper.from_array(array, name))
            return name
        tensor = TensorProto(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        with self._weights_path.open("ab") as file:
            place = {"location": self._weights_path.name, "offset": file.tell(), "length": array.nbytes}
            file.write(array.tobytes())
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.append(tensor)
        return name

    def add(self, operator: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        """Add a node, and return its first output."""
        outputs = outputs or [f"x.{len(self._nodes)}"]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def split(self, x: str, parts: int, axis: int = -1) -> list[str]:
        outputs = [f"x.{len(self._nodes)}.{part}" for part in range(parts)]
        self.add("Split", x, outputs=outputs, axis=axis, num_outputs=parts)
        return outputs

    def save(self, inputs: list[onnx.ValueInfoProto], outputs: list[str]) -> None:
        """The `outputs` are float32."""
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, self._path.stem, inputs, results, self._weights)
        versions = [helper.make_opsetid("", 23), helper.make_opsetid(RUNTIME, 1)]
        onnx.save(helper.make_model(graph, ir_version=11, opset_imports=versions), self._path)
