"""Cutting a published ONNX graph into parts, so that the costly one can run on windows of audio."""

import onnx


def subgraph(model: onnx.ModelProto, cuts: list[str], outputs: list[str]) -> onnx.ModelProto:
    """The graph that computes `outputs` from the float tensors `cuts` and from the model's own inputs."""
    needed = set(outputs)
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output).difference(cuts):
            nodes.append(node)
            needed.update(node.input)

    def declared(names: list[str]) -> list[onnx.ValueInfoProto]:
        return [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]

    inputs = [*declared(cuts), *(value for value in model.graph.input if value.name in needed)]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(nodes[::-1], "part", inputs, declared(outputs), weights)
    return onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
