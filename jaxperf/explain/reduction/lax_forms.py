"""Each StableHLO operation as an expression in `jax.lax`."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxperf.explain.reduction.graph import Operation
from jaxperf.explain.reduction.reproducer import Inexpressible, Type

_SAME = "abs neg sign floor ceil sqrt rsqrt cbrt tanh tan logistic is_finite atan2 real imag complex erf erfc erf_inv"
_SAME += " lgamma digamma acos asin atan acosh asinh atanh cosh sinh square select clamp add shift_left"
_SAME += " shift_right_logical shift_right_arithmetic polygamma zeta bessel_i1e"
_RENAMED = (
    "negate:neg subtract:sub multiply:mul divide:div remainder:rem power:pow maximum:max minimum:min sine:sin"
)
_RENAMED += (
    " cosine:cos exponential:exp exponential_minus_one:expm1 log:log log_plus_one:log1p and:bitwise_and"
)
_RENAMED += " or:bitwise_or xor:bitwise_xor not:bitwise_not next_after:nextafter popcnt:population_count"
_RENAMED += " count_leading_zeros:clz round_nearest_afz:round"
_ELEMENTWISE = {name: name for name in _SAME.split()} | dict(pair.split(":") for pair in _RENAMED.split())
_SCATTERS = {
    "": "scatter",
    "add": "scatter_add",
    "multiply": "scatter_mul",
    "maximum": "scatter_max",
    "minimum": "scatter_min",
}
_UNSEEN = ("Sharding", "xla.sdy.FuncResultSharding")


@dataclass(frozen=True)
class Written:
    """An operation, with its operands and regions already written."""

    operation: Operation
    x: Sequence[str]
    given: Sequence[Type]
    made: Sequence[Type]
    function: Callable[[], str]
    """Writes its first region as a function, and returns the name."""

    def text(self, attribute: str) -> str:
        return self.operation.attributes.get(attribute, "")

    def ints(self, attribute: str, size: int = 0, default: int = 0) -> tuple[int, ...]:
        text = re.sub(r"^array<i\d+:?| : .*$", "", self.text(attribute))
        found = tuple(map(int, re.findall(r"-?\d+", text))) or (default,) * size
        return found * size if size and len(found) == 1 else found

    def pairs(self, attribute: str, size: int) -> tuple[tuple[int, ...], ...]:
        flat = self.ints(attribute, 2 * size)
        return tuple(flat[index : index + 2] for index in range(0, 2 * size, 2))

    def field(self, attribute: str, name: str) -> tuple[int, ...]:
        found = re.search(rf"\b{name} = (\[.*?\]|\d+)", self.text(attribute))
        return tuple(map(int, re.findall(r"\d+", found[1]))) if found else ()

    @property
    def combiner(self) -> str | None:
        """The one operation of its region, or "" if that only passes its second argument on."""
        region = self.operation.regions[0]
        if len(region.operations) == 1 and region.operations[0].operands == region.arguments:
            return region.operations[0].name
        return "" if region.results == region.arguments[1:] else None


def constant_of(operation: Operation, dtype: str) -> bool | int | float | complex:
    """The one number that fills a constant."""

    def read(text: str) -> bool | int | float | complex:
        if text in ("true", "false"):
            return text == "true"
        if text.startswith("("):
            return complex(*map(read, text.strip("()").split(",")))
        if not dtype.startswith(("float", "bfloat", "complex")):
            return int(text, 0)
        if text.startswith("0x"):
            bits = bytes.fromhex(text[2:] + "0000" * (dtype == "bfloat16"))
            return float(struct.unpack({2: ">e", 4: ">f", 8: ">d"}[len(bits)], bits)[0])
        return float(text)

    return read(operation.attributes["value"].removeprefix("dense<").partition(">")[0])


def _number(value: complex) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    if math.isfinite(value):
        return repr(value)
    return f"{'-' if value < 0 else ''}np.{'nan' if math.isnan(value) else 'inf'}"


def _constant(w: Written) -> str:
    kind = w.made[0]
    number = _number(constant_of(w.operation, kind.dtype))
    if kind.shape:
        return f"jnp.full({kind.shape}, {number}, {kind.jnp})"
    return (
        f"np.bool_({number})"
        if kind.dtype == "bool"
        else f"{'jnp' if kind.dtype == 'bfloat16' else 'np'}.{kind.dtype}({number})"
    )


def _reduce(w: Written) -> str:
    count, axes = len(w.made), w.ints("dimensions")
    if count == 1 and w.combiner in _ELEMENTWISE:
        return f"lax.reduce({w.x[0]}, {w.x[1]}, lax.{_ELEMENTWISE[w.combiner]}, {axes})"
    pair = f"lambda a, b: jax.tree_util.tree_leaves({w.function()}(*a, *b))"
    return f"lax.reduce([{', '.join(w.x[:count])}], [{', '.join(w.x[count:])}], {pair}, {axes})" + "[0]" * (
        count == 1
    )


def _reduce_window(w: Written) -> str:
    rank = len(w.given[0].shape)
    if len(w.made) > 1 or w.combiner not in _ELEMENTWISE:
        raise Inexpressible("a windowed reduction with a function of its own")
    sizes = (w.ints(name, rank, 1) for name in ("window_dimensions", "window_strides"))
    dilations = (w.ints(name, rank, 1) for name in ("base_dilations", "window_dilations"))
    rest = ", ".join(map(str, (*sizes, w.pairs("padding", rank), *dilations)))
    return f"lax.reduce_window({w.x[0]}, {w.x[1]}, lax.{_ELEMENTWISE[w.combiner]}, {rest})"


def _select_and_scatter(w: Written) -> str:
    """JAX has it only as the gradient of a windowed maximum or minimum."""
    rank, (select, _) = len(w.given[0].shape), w.operation.regions
    is_maximum = any("G" in op.attributes.get("comparison_direction", "")[-3:] for op in select.operations)
    start, combiner = ("-np.inf", "max") if is_maximum else ("np.inf", "min")
    sizes = (w.ints(name, rank, 1) for name in ("window_dimensions", "window_strides"))
    window = ", ".join(map(str, (*sizes, w.pairs("padding", rank))))
    return f"jax.vjp(lambda x: lax.reduce_window(x, {start}, lax.{combiner}, {window}), {w.x[0]})[1]({w.x[1]})[0]"


def _indexed(w: Written, kind: str, attribute: str, fields: str) -> tuple[str, str]:
    """The indices, with their vector last as `lax` wants it, and the dimension numbers."""
    (vector,), rank = w.field(attribute, "index_vector_dim") or (0,), len(w.given[1].shape)
    indices = (
        w.x[1]
        if vector == rank - 1
        else f"{w.x[1]}[..., None]"
        if vector == rank
        else f"jnp.moveaxis({w.x[1]}, {vector}, -1)"
    )
    numbers = [w.field(attribute, name) for name in fields.split()]
    return (
        indices,
        f"lax.{kind}DimensionNumbers({', '.join(map(str, numbers if any(numbers[3:]) else numbers[:3]))})",
    )


def _promises(w: Written) -> str:
    kept = (name for name in ("indices_are_sorted", "unique_indices") if w.text(name) == "true")
    return "".join(f", {name}=True" for name in kept)


def _gather(w: Written) -> str:
    fields = (
        "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims"
    )
    indices, numbers = _indexed(w, "Gather", "dimension_numbers", fields)
    rest = f"{w.ints('slice_sizes', len(w.given[0].shape))}, mode='promise_in_bounds'{_promises(w)}"
    return f"lax.gather({w.x[0]}, {indices}, {numbers}, {rest})"


def _scatter(w: Written) -> str:
    if len(w.made) > 1 or w.combiner not in _SCATTERS:
        raise Inexpressible("a scatter with a function of its own")
    fields = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    indices, numbers = _indexed(
        w, "Scatter", "scatter_dimension_numbers", f"{fields} scatter_indices_batching_dims"
    )
    return f"lax.{_SCATTERS[w.combiner]}({w.x[0]}, {indices}, {w.x[2]}, {numbers}{_promises(w)})"


def _dot(w: Written) -> str:
    numbers = tuple(
        tuple(w.field("dot_dimension_numbers", f"{side}_{role}_dimensions") for side in ("lhs", "rhs"))
        for role in ("contracting", "batching")
    )
    wider = f", preferred_element_type={w.made[0].jnp}" * (w.made[0].dtype != w.given[0].dtype)
    return f"lax.dot_general({w.x[0]}, {w.x[1]}, {numbers}{wider})"


def _convolution(w: Written) -> str:
    layouts = [layout.split(", ") for layout in re.findall(r"\[(.*?)\]", w.text("dimension_numbers"))]
    rank = len(layouts[0]) - 2
    specs = [
        tuple(layout.index(axis) for axis in (*first, *map(str, range(rank))))
        for layout, first in zip(layouts, ("bf", "oi", "bf"), strict=True)
    ]
    strides, *dilations = (
        w.ints(name, rank, 1) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    groups = (w.ints(f"{name}_group_count", 1, 1)[0] for name in ("feature", "batch"))
    numbers = f"lax.ConvDimensionNumbers({', '.join(map(str, specs))})"
    rest = ", ".join(map(str, (strides, w.pairs("padding", rank), *dilations, numbers, *groups)))
    return f"lax.conv_general_dilated({w.x[0]}, {w.x[1]}, {rest})"


def _broadcast(w: Written) -> str:
    if not w.given[0].shape:
        return f"lax.broadcast({w.x[0]}, {w.made[0].shape})" if w.made[0].shape else w.x[0]
    return f"lax.broadcast_in_dim({w.x[0]}, {w.made[0].shape}, {w.ints('broadcast_dimensions')})"


def _pad(w: Written) -> str:
    sides = (
        w.ints(name, len(w.made[0].shape))
        for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    return f"lax.pad({w.x[0]}, {w.x[1]}, {tuple(zip(*sides, strict=True))})"


def _slice(w: Written) -> str:
    start, limit, strides = (
        w.ints(name, len(w.made[0].shape)) for name in ("start_indices", "limit_indices", "strides")
    )
    return f"lax.slice({w.x[0]}, {start}, {limit}{f', {strides}' * (max(strides, default=1) > 1)})"


def _custom_call(w: Written) -> str:
    if (target := w.text("call_target_name").strip('"')) not in _UNSEEN:
        raise Inexpressible(f"a call of {target}")
    return w.x[0]


def _starts(words: Sequence[str]) -> str:
    """StableHLO clamps a negative start, where `lax` would count it from the end."""
    clamped = (word if re.fullmatch(r"np\.\w+\(\d+\)", word) else f"jnp.maximum({word}, 0)" for word in words)
    return f"[{', '.join(clamped)}]"


def _sort(w: Written) -> str:
    return f"lax.sort([{', '.join(w.x)}], {w.ints('dimension')[0]})" + "[0]" * (len(w.x) == 1)


_FORMS: dict[str, Callable[[Written], str]] = {
    "bitcast_convert": lambda w: f"lax.bitcast_convert_type({w.x[0]}, {w.made[0].jnp})",
    "broadcast_in_dim": _broadcast,
    "compare": lambda w: f"lax.{w.text('comparison_direction')[-3:-1].lower()}({w.x[0]}, {w.x[1]})",
    "concatenate": lambda w: f"lax.concatenate([{', '.join(w.x)}], {w.ints('dimension')[0]})",
    "constant": _constant,
    "convert": lambda w: f"{w.x[0]}.astype({w.made[0].jnp})" if w.given[0] != w.made[0] else w.x[0],
    "convolution": _convolution,
    "custom_call": _custom_call,
    "dot_general": _dot,
    "dynamic_slice": lambda w: f"lax.dynamic_slice({w.x[0]}, {_starts(w.x[1:])}, {w.made[0].shape})",
    "dynamic_update_slice": lambda w: f"lax.dynamic_update_slice({w.x[0]}, {w.x[1]}, {_starts(w.x[2:])})",
    "log2": lambda w: f"jnp.log2({w.x[0]})",
    "exp2": lambda w: f"jnp.exp2({w.x[0]})",
    "fft": lambda w: f"lax.fft({w.x[0]}, {w.text('fft_type').split()[-1][:-1]!r}, {w.ints('fft_length')})",
    "fma": lambda w: f"lax.add(lax.mul({w.x[0]}, {w.x[1]}), {w.x[2]})",
    "gather": _gather,
    "iota": lambda w: (
        f"lax.broadcasted_iota({w.made[0].jnp}, {w.made[0].shape}, {w.ints('iota_dimension')[0]})"
    ),
    "optimization_barrier": lambda w: ", ".join(w.x),
    "pad": _pad,
    "reduce": _reduce,
    "reduce_precision": lambda w: (
        f"lax.reduce_precision({w.x[0]}, {w.ints('exponent_bits')[0]}, {w.ints('mantissa_bits')[0]})"
    ),
    "reduce_window": _reduce_window,
    "reshape": lambda w: f"lax.reshape({w.x[0]}, {w.made[0].shape})",
    "reverse": lambda w: f"lax.rev({w.x[0]}, {w.ints('dimensions')})",
    "round_nearest_even": lambda w: f"jnp.round({w.x[0]})",
    "scatter": _scatter,
    "select_and_scatter": _select_and_scatter,
    "sharding_constraint": lambda w: w.x[0],
    "slice": _slice,
    "sort": _sort,
    "top_k": lambda w: f"lax.top_k({w.x[0]}, {w.ints('k')[0]})",
    "transpose": lambda w: f"lax.transpose({w.x[0]}, {w.ints('permutation')})",
}


def expression(written: Written) -> str:
    name = written.operation.name
    if name in _ELEMENTWISE:
        return f"lax.{_ELEMENTWISE[name]}({', '.join(written.x)})"
    if name not in _FORMS:
        raise Inexpressible(f"the operation {name}")
    return _FORMS[name](written)
