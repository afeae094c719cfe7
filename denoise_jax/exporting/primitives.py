"""JAX's primitives as operators of ONNX's set 17. A rule takes the graph, an equation and its inputs."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from denoise_jax.exporting.graph import Graph, Value, element_type

Rule = Callable[..., Value | list[Value]]

OPERATORS = {
    **{name: name.title() for name in ("abs", "add", "div", "exp", "floor", "ceil", "log", "mul", "neg", "pow")},
    **{name: name.title() for name in ("sign", "sqrt", "sub", "tanh", "max", "min", "and", "or", "not", "erf")},
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"},
    **{"logistic": "Sigmoid", "round": "Round", "add_any": "Add", "xor": "Xor", "sin": "Sin", "cos": "Cos"},
}


class Unsupported(Exception):
    """Its message names the operation."""


def _shape(equation: Any, at: int = 0) -> tuple[Any, ...]:
    return equation.invars[at].aval.shape


def _reshaped(graph: Graph, equation: Any, x: Value, *_: Value) -> Value:
    return graph.reshape(graph.transpose(x, equation.params.get("dimensions") or ()), equation.outvars[0].aval.shape)


def _spread(graph: Graph, x: Value, sizes: dict[int, Any], shape: tuple[Any, ...]) -> Value:
    """`sizes` are its own, by their axes in `shape`."""
    if x in graph.constants and graph.constants[x].size == 1 and not all(isinstance(own, int) for own in shape):
        return graph("ConstantOfShape", graph.integers(shape), value=from_array(graph.constants[x].reshape(1)))
    narrow = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    x = x if len(sizes) == len(shape) else graph.reshape(x, narrow)
    return x if narrow == shape else graph("Expand", x, graph.integers(shape))


def _broadcast(graph: Graph, equation: Any, x: Value, *_: Value) -> Value:
    sizes = dict(zip(equation.params["broadcast_dimensions"], _shape(equation), strict=True))
    return _spread(graph, x, sizes, equation.outvars[0].aval.shape)


def _iota(graph: Graph, equation: Any) -> Value:
    shape, axis = equation.params["shape"], equation.params["dimension"]
    steps = graph("Range", graph.integer(0), graph.integer(shape[axis]), graph.integer(1))
    return _spread(graph, _cast(graph, equation, steps, int), {axis: shape[axis]}, shape)


def _cast(graph: Graph, equation: Any, x: Value, dtype: Any = None) -> Value:
    """From `dtype`, or the input's. ONNX Runtime warns of each node that does nothing and feeds a loop."""
    own, wanted = element_type(dtype or equation.invars[0].aval.dtype), element_type(equation.outvars[0].aval.dtype)
    return x if own == wanted else graph.cast(x, equation.outvars[0].aval.dtype)


def _select(graph: Graph, equation: Any, which: Value, *cases: Value) -> Value:
    if equation.invars[0].aval.dtype != bool:
        raise Unsupported("a choice among several cases")
    if equation.outvars[0].aval.dtype == bool:  # ONNX Runtime has no Where for these.
        return graph("Or", graph("And", which, cases[1]), graph("And", graph("Not", which), cases[0]))
    return graph("Where", which, cases[1], cases[0])


def _reduce(operator: str, graph: Graph, equation: Any, x: Value) -> Value:
    axes, is_logical = list(equation.params["axes"]), equation.outvars[0].aval.dtype == bool
    if not axes:
        return x
    if operator == "ReduceSum":
        return graph(operator, x, graph.integers(axes), keepdims=0)
    x = graph.cast(x, float) if is_logical else x
    x = graph(operator, x, axes=axes, keepdims=0)
    return _cast(graph, equation, x, float) if is_logical else x


def _slice(graph: Graph, equation: Any, x: Value) -> Value:
    own, axes = equation.params, range(len(_shape(equation)))
    bounds = own["start_indices"], own["limit_indices"], axes, own["strides"] or [1] * len(axes)
    return graph("Slice", x, *map(graph.integers, bounds))


def _window(graph: Graph, equation: Any, x: Value, starts: Value, axes: Any) -> Value:
    """As in XLA, it is moved so that it lies inside."""
    sizes = [equation.params["slice_sizes"][axis] for axis in axes]
    last = graph.integers([_shape(equation)[axis] - size for axis, size in zip(axes, sizes, strict=True)])
    starts = graph("Min", graph("Max", starts, graph.integer(0)), last)
    return graph("Slice", x, starts, graph("Add", starts, graph.integers(sizes)), graph.integers(axes))


def _dynamic_slice(graph: Graph, equation: Any, x: Value, *starts: Value) -> Value:
    return _window(
        graph, equation, x, graph("Concat", *(graph.reshape(own, [1]) for own in starts), axis=0), range(len(starts))
    )


def _gather(graph: Graph, equation: Any, x: Value, indices: Value) -> Value:
    numbers, sizes = equation.params["dimension_numbers"], equation.params["slice_sizes"]
    shape, result, indexed = _shape(equation), equation.outvars[0].aval.shape, list(numbers.start_index_map)
    kept = [axis for axis in range(len(shape)) if axis not in indexed]
    if any(sizes[axis] != shape[axis] for axis in kept):
        x = graph("Slice", x, *map(graph.integers, ([0] * len(kept), [sizes[axis] for axis in kept], kept)))
    if len(_shape(equation, 1)) == 1:
        return graph.reshape(_window(graph, equation, x, indices, indexed), result)
    if numbers.operand_batching_dims or any(sizes[axis] != 1 for axis in indexed):
        raise Unsupported("a gather of windows")
    last = graph.integers([shape[axis] - 1 for axis in indexed])
    indices = graph("Min", graph("Max", indices, graph.integer(0)), last)
    x = graph.transpose(x, indexed + kept)
    if len(indexed) == 1:
        x = graph("Gather", x, graph.reshape(indices, _shape(equation, 1)[:-1]))
    else:
        x = graph("GatherND", x, indices)
    order = [*(axis for axis in range(len(result)) if axis not in numbers.offset_dims), *numbers.offset_dims]
    return graph.transpose(graph.reshape(x, [result[axis] for axis in order]), np.argsort(order).tolist())


def _pad(graph: Graph, equation: Any, x: Value, value: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise Unsupported("padding between pixels")
    return graph("Pad", x, graph.integers(before + after), value)


def _reverse(graph: Graph, equation: Any, x: Value) -> Value:
    axes = equation.params["dimensions"]
    backwards, beyond = graph.integers([-1] * len(axes)), graph.integers([-(2**62)] * len(axes))
    return graph("Slice", x, backwards, beyond, graph.integers(axes), backwards) if axes else x


def _split(graph: Graph, equation: Any, x: Value) -> list[Value]:
    axis, shapes = equation.params["axis"], [own.aval.shape for own in equation.outvars]
    sizes = equation.params.get("sizes", [1] * len(shapes))
    starts = [sum(sizes[:at]) for at in range(len(sizes))]
    parts = (
        graph("Slice", x, *map(graph.integers, ([at], [at + size], [axis])))
        for at, size in zip(starts, sizes, strict=True)
    )
    return [graph.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def _sort(graph: Graph, equation: Any, x: Value, *others: Value) -> Value:
    if others:
        raise Unsupported("a sort by keys")
    axis = equation.params["dimension"]
    return graph("TopK", x, graph.integers([_shape(equation)[axis]]), axis=axis, largest=0)


def _stack(graph: Graph, equation: Any, *parts: Value) -> Value:
    axis = equation.params["axis"]
    return graph("Concat", *(graph("Unsqueeze", part, graph.integers([axis])) for part in parts), axis=axis)


def _product(graph: Graph, equation: Any, *factors: Value) -> Value:
    matrices = []
    for at, (x, summed, batch) in enumerate(zip(factors, *equation.params["dimension_numbers"], strict=True)):
        shape = _shape(equation, at)
        free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
        groups = (batch, summed, free) if at else (batch, free, summed)
        x = graph.transpose(x, [axis for group in groups for axis in group])
        matrices.append(graph.reshape(x, [math.prod(shape[axis] for axis in own) for own in groups[not batch :]]))
    return graph.reshape(graph("MatMul", *matrices), equation.outvars[0].aval.shape)


def _convolution(graph: Graph, equation: Any, x: Value, kernel: Value) -> Value:
    own = equation.params
    if set(own["lhs_dilation"]) != {1} or own["batch_group_count"] != 1:
        raise Unsupported("a transposed convolution")
    of_input, of_kernel, of_output = own["dimension_numbers"]
    result = graph(
        "Conv",
        graph.transpose(x, of_input),
        graph.transpose(kernel, of_kernel),
        strides=own["window_strides"],
        pads=[int(pair[side]) for side in (0, 1) for pair in own["padding"]],
        dilations=own["rhs_dilation"],
        group=own["feature_group_count"],
    )
    return graph.transpose(result, np.argsort(of_output).tolist())


def _power(graph: Graph, equation: Any, x: Value) -> Value:
    exponent = equation.params["y"]
    product = reduce(partial(graph, "Mul"), [x] * abs(exponent))
    return product if exponent > 0 else graph("Reciprocal", product)


def _plain(operator: str, graph: Graph, equation: Any, *inputs: Value) -> Value:
    return graph(operator, *inputs)


def _remainder(graph: Graph, equation: Any, x: Value, y: Value) -> Value:
    return graph("Mod", x, y, fmod=1)


def _name(graph: Graph, equation: Any, x: Value) -> Value:
    """A number with a name is the value of the symbolic size of that name."""
    if not _shape(equation):
        graph.symbols[equation.params["name"]] = graph.reshape(x, [1])
    return x


RULES: dict[str, Rule] = {
    **{name: partial(_plain, operator) for name, operator in OPERATORS.items()},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p"), lambda graph, equation, x: x),
    "broadcast_in_dim": _broadcast,
    "clamp": lambda graph, equation, low, x, high: graph("Min", graph("Max", x, low), high),
    "concatenate": lambda graph, equation, *parts: graph("Concat", *parts, axis=equation.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": _cast,
    "dim_as_value": lambda graph, equation: graph.integer(equation.params["dim"]),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "expm1": lambda graph, equation, x: graph("Sub", graph("Exp", x), graph.constant(1.0)),
    "gather": _gather,
    "integer_pow": _power,
    "iota": _iota,
    "log1p": lambda graph, equation, x: graph("Log", graph("Add", x, graph.constant(1.0))),
    "name": _name,
    "ne": lambda graph, equation, x, y: graph("Not", graph("Equal", x, y)),
    "pad": _pad,
    "reduce_and": partial(_reduce, "ReduceMin"),
    "reduce_max": partial(_reduce, "ReduceMax"),
    "reduce_min": partial(_reduce, "ReduceMin"),
    "reduce_or": partial(_reduce, "ReduceMax"),
    "reduce_sum": partial(_reduce, "ReduceSum"),
    "rem": _remainder,
    "reshape": _reshaped,
    "rev": _reverse,
    "rsqrt": lambda graph, equation, x: graph("Reciprocal", graph("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "square": lambda graph, equation, x: graph("Mul", x, x),
    "squeeze": lambda graph, equation, x: graph.reshape(x, equation.outvars[0].aval.shape),
    "stack": _stack,
    "tile": lambda graph, equation, x: graph("Tile", x, graph.integers(equation.params["reps"])),
    "transpose": lambda graph, equation, x: graph.transpose(x, equation.params["permutation"]),
    "unstack": _split,
}
