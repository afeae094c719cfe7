"""Building an ONNX graph whose sizes are known only when it runs."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}

Value = str  # A tensor's name.


def stored_type(dtype: Any) -> np.dtype:
    """All integers are of 64 bits, which is what ONNX's indices and shapes need."""
    return np.dtype({"b": bool, "f": np.float32}.get(np.dtype(dtype).kind, np.int64))


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(stored_type(dtype))


class Graph:
    """Each node is made once, and in the outermost loop that has its inputs."""

    def __init__(self) -> None:
        self.constants: dict[Value, np.ndarray] = {}
        self.symbols: dict[str, Value] = {}  # Each is a vector of one size.
        self.scopes: list[list[NodeProto]] = [[]]
        self._depths: dict[Value, int] = {}
        self._known: dict[object, Value] = {}
        self._names = (f"v{number}" for number in itertools.count())

    def new(self) -> Value:
        """A name for what the innermost loop receives or yields."""
        name = next(self._names)
        self._depths[name] = len(self.scopes) - 1
        return name

    @contextmanager
    def body(self) -> Iterator[list[NodeProto]]:
        self.scopes.append([])
        yield self.scopes[-1]
        self.scopes.pop()

    def constant(self, value: Any) -> Value:
        array = np.asarray(value).astype(stored_type(np.asarray(value).dtype))
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = next(self._names)
            self.constants[self._known[key]] = array
        return self._known[key]

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        if (key := (operator, inputs, repr(attributes))) not in self._known:
            name = self._known[key] = next(self._names)
            depth = self._depths[name] = max(self._depths.get(own, 0) for own in inputs)
            outputs = [name, f"{name}_indices"] if operator == "TopK" else [name]
            self.scopes[depth].append(helper.make_node(operator, inputs, outputs, **attributes))
        return self._known[key]

    def cast(self, value: Value, dtype: Any) -> Value:
        if value in self.constants:
            return self.constant(self.constants[value].astype(dtype))
        return self("Cast", value, to=element_type(dtype))

    def finished(self, output: Value) -> tuple[list[NodeProto], list[TensorProto]]:
        """The nodes and constants that `output` needs. ONNX Runtime warns of any others."""
        needed = {output}
        nodes = _pruned(self.scopes[0], needed)
        return nodes, [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in needed]

    def integers(self, values: Sequence[Any]) -> Value:
        """A vector of sizes, which may be JAX's symbolic expressions."""
        if all(isinstance(own, int | np.integer) for own in values):
            return self.constant(np.array(values, np.int64))
        parts = (self._evaluate(ast.parse(str(own).replace("^", "**"), mode="eval").body) for own in values)
        return self.concatenate(list(parts), 0)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        return self("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def integer(self, value: Any) -> Value:
        is_known = isinstance(value, int | np.integer)
        return self.constant(value) if is_known else self("Squeeze", self.integers([value]))

    def reshape(self, value: Value, shape: Sequence[Any]) -> Value:
        return self("Reshape", value, self.integers(shape), allowzero=1)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        return value if list(order) == sorted(order) else self("Transpose", value, perm=list(map(int, order)))

    def _evaluate(self, node: Any) -> Value:
        match node:
            case ast.Constant():
                return self.integers([node.value])
            case ast.Name():
                return self.symbols[node.id]
            case ast.UnaryOp():
                return self("Neg", self._evaluate(node.operand))
            case ast.BinOp():
                return self(ARITHMETIC[type(node.op)], self._evaluate(node.left), self._evaluate(node.right))
        left, right = map(self._evaluate, node.args)
        if node.func.id == "floordiv":  # Div rounds towards zero.
            return self("Div", self("Sub", left, self("Mod", left, right)), right)
        return self(node.func.id.title(), left, right)


def _pruned(nodes: Sequence[NodeProto], needed: set[Value]) -> list[NodeProto]:
    """`needed` grows by what they read."""
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
            for body in (own.g for own in node.attribute if own.name == "body"):
                needed.update(own.name for own in body.output)
                inner = _pruned(body.node, needed)
                del body.node[:]
                body.node.extend(inner)
    return kept[::-1]
