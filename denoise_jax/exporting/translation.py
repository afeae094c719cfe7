"""From a JAX function to an ONNX model, by walking its jaxpr. No network is written a second time."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper

from denoise_jax.exporting.graph import Graph, Value, element_type
from denoise_jax.exporting.primitives import RULES, Unsupported
from denoise_jax.installation import version

# The newest that ONNX Runtime 1.13 reads, which is what Fiji's deepImageJ runs.
OPSET, IR_VERSION = 17, 8
INPUT, OUTPUT = "noisy", "denoised"
CALLS = ("jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat", "remat2", "checkpoint")


def translate(function: Callable[[jax.Array], jax.Array], shape: Sequence[int | str]) -> onnx.ModelProto:
    """`function` maps float32 to the same shape. A size that is a name may be anything."""
    symbolic = jax.export.symbolic_shape(", ".join(map(str, shape)))
    jaxpr, graph = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(symbolic, np.float32)), Graph()
    for axis, name in enumerate(shape):
        graph.symbols[str(name)] = graph("Shape", INPUT, start=axis, end=axis + 1)
    result = helper.make_node("Identity", _walk(graph, jaxpr, [INPUT]), [OUTPUT])
    nodes, constants = graph.finished(result.input[0])
    noisy, denoised = (helper.make_tensor_value_info(name, element_type(float), shape) for name in (INPUT, OUTPUT))
    return helper.make_model(
        helper.make_graph([*nodes, result], "denoise-jax", [noisy], [denoised], constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="denoise-jax",
        producer_version=version(),
    )


def _walk(graph: Graph, closed: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), map(graph.constant, getattr(closed, "consts", ()))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(atom: Any) -> Value:
        return graph.constant(np.asarray(atom.val, atom.aval.dtype)) if isinstance(atom, Literal) else values[atom]  # type: ignore[attr-defined]

    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, list(map(read, equation.invars))
        if name in CALLS:
            results = _walk(graph, equation.params.get("jaxpr") or equation.params["call_jaxpr"], given)
        elif name == "scan":
            results = _loop(graph, equation, given)
        elif name in RULES:
            result = RULES[name](graph, equation, *given)
            results = [result] if isinstance(result, str) else result
        else:
            raise Unsupported("an eigendecomposition" if "eigh[" in str(closed) else f"the operation {name}")
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _loop(graph: Graph, equation: Any, given: Sequence[Value]) -> list[Value]:
    body = equation.params["jaxpr"]
    if equation.params["reverse"]:
        raise Unsupported("a backward scan")
    # What a scan slices or stacks has one more axis outside it than inside.
    sliced = sum(own.aval.ndim > inner.ndim for own, inner in zip(equation.invars, body.in_avals, strict=True))
    carried = sum(own.aval.ndim == inner.ndim for own, inner in zip(equation.outvars, body.out_avals, strict=True))
    fixed = len(given) - sliced - carried

    def described(name: Value, dtype: Any, rank: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element_type(dtype), [None] * rank)

    with graph.body() as nodes:
        step, going_on, *carry = (graph.new() for _ in range(2 + carried))
        rows = [graph("Gather", own, step) for own in given[fixed + carried :]]
        results = [going_on, *_walk(graph, body, [*given[:fixed], *carry, *rows])]
        yielded = [graph.new() for _ in results]
        nodes += [helper.make_node("Identity", [own], [name]) for own, name in zip(results, yielded, strict=True)]
    kinds = [(bool, 0), *((own.dtype, own.ndim) for own in body.out_avals)]
    inputs = [described(name, *kind) for name, kind in zip([step, going_on, *carry], [(int, 0), *kinds], strict=False)]
    outputs = [described(name, *kind) for name, kind in zip(yielded, kinds, strict=True)]
    names, count = [graph.new() for _ in equation.outvars], graph.integer(equation.params["length"])
    arguments = [count, graph.constant(True), *given[fixed : fixed + carried]]
    graph.scopes[-1].append(
        helper.make_node("Loop", arguments, names, body=helper.make_graph(nodes, step, inputs, outputs))
    )
    return names
