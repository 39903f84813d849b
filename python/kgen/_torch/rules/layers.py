"""The rules of layers, norms, pools, products and attention."""

import torch
from torch import fx

from kgen._errors import require
from kgen._spec import LARGEST_EXACT_INTEGER
from kgen._torch.graph import runs_at_binding, value_of
from kgen._torch.rules.common import (
    Arguments,
    Op,
    picked,
    require_floats,
    rules,
    source_of,
    without_defaults,
)

IN_TRAINING = "it is in training mode; call eval() on the module"


def _sizes(arguments: Arguments, *names: str) -> Arguments:
    """Sizes for each spatial axis, with one number for equal ones."""
    return {
        name: sizes[0] if isinstance(sizes, list) and len(set(sizes)) == 1 else sizes
        for name, sizes in picked(arguments, *names).items()
    }


def _weights(arguments: Arguments, *names: str) -> dict[str, fx.Node]:
    return {
        name: node.all_input_nodes[0] if runs_at_binding(node) else node
        for name, node in picked(arguments, *names).items()
    }


def _weight_and_bias(arguments: Arguments, node: fx.Node) -> dict[str, fx.Node]:
    """Of a convolution or a linear layer. A spec would round those that PyTorch refuses."""
    require_floats(node)
    dtype = value_of(source_of(node)).dtype
    for name, weight in picked(arguments, "weight", "bias").items():
        own = value_of(weight).dtype
        require(own == dtype, f"its {name} is {own}, but its input is {dtype}")
    return _weights(arguments, "weight", "bias")


def _convolution(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    shape = value_of(arguments["weight"]).shape
    channels = shape[1] * arguments["groups"] if "transpose" in name else shape[0]
    windows = "kernel_size", "stride", "padding", "output_padding", "dilation", "groups"
    given = {
        "out_channels": channels,
        **_sizes(arguments | {"kernel_size": list(shape[2:])}, *windows),
        "bias": arguments["bias"] is not None,
    }
    usual = {"stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1}
    given = without_defaults(given, **usual, bias=True)
    return [Op(name, given, _weight_and_bias(arguments, node))]


def _linear(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    weights = _weight_and_bias(arguments, node)
    shape = value_of(weights["weight"]).shape
    require(len(shape) == 2, "its weight is not a matrix")
    if "bias" in weights:
        require(value_of(weights["bias"]).shape == shape[:1], "its bias is broadcast")
    given = {"out_features": shape[0], "bias": "bias" in weights}
    return [Op(name, without_defaults(given, bias=True), weights)]


def _norm(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    weights = _weights(arguments, "weight", "bias")
    given = picked(arguments, "num_groups", "normalized_shape", "eps")
    if name == "layer_norm":
        require("weight" in weights or not weights, "it has a bias and no weight")
        given |= {"elementwise_affine": "weight" in weights, "bias": "bias" in weights}
        return [Op(name, given, weights)]

    require(len(weights) != 1, "it has only one of weight and bias")
    given["affine"] = bool(weights)
    if name == "group_norm":
        return [Op(name, given, weights)]
    statistics = _weights(arguments, "running_mean", "running_var")
    uses_own = arguments.get("training") or arguments.get("use_input_stats")
    require(not (uses_own and statistics), IN_TRAINING)
    if uses_own and name == "instance_norm":
        return [Op(name, given, weights)]
    return [
        Op("batch_norm", given | ({"training": True} if uses_own else {}), weights | statistics)
    ]


def _pool(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    require_floats(node)
    require(arguments.get("divisor_override") is None, "it has a divisor_override")
    given = _sizes(arguments, "kernel_size", "stride", "padding", "dilation", "output_size")
    given |= picked(arguments, "ceil_mode", "count_include_pad")
    usual = {"padding": 0, "dilation": 1, "ceil_mode": False, "count_include_pad": True}
    return [Op(name, without_defaults(given, **usual, stride=given.get("kernel_size")))]


def _rms_norm(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    weights = _weights(arguments, "weight")
    given = {"eps": torch.finfo(torch.float32).eps} | picked(arguments, "normalized_shape", "eps")
    return [Op(name, given | {"elementwise_affine": bool(weights)}, weights)]


def _prelu(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    shape = value_of(arguments["weight"]).shape
    require(len(shape) == 1, "its weight is not a vector")
    return [Op(name, {"num_parameters": shape[0]}, _weight_and_bias(arguments, node))]


def _embedding(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    table = source_of(node)
    require(len(value_of(table)) <= LARGEST_EXACT_INTEGER, "its table has more than 2^24 rows")
    given = dict(zip(("num_embeddings", "embedding_dim"), value_of(table).shape, strict=True))
    return [Op(name, given, {"weight": table}, {"input": arguments["indices"]})]


def _matmul(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    other, *more = arguments.values()
    require_floats(node)
    require(not more, "it has an out_dtype")
    return [Op("matmul", operands={"other": other})]


def _attention(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    require(not arguments["dropout_p"], IN_TRAINING)
    operands = picked(arguments, "key", "value", "attn_mask")
    require(not (arguments["is_causal"] and "attn_mask" in operands), "it is causal and has a mask")
    given = picked(arguments, "is_causal", "scale", "enable_gqa")
    return [Op(name, without_defaults(given, is_causal=False, enable_gqa=False), operands=operands)]


RULES = rules(
    (_convolution, "conv#d conv_transpose#d"),
    (_linear, "linear"),
    (_norm, "group_norm layer_norm instance_norm batch_norm native_batch_norm"),
    (_norm, "_native_batch_norm_legit _native_batch_norm_legit_no_training"),
    (_rms_norm, "rms_norm"),
    (_pool, "max_pool#d avg_pool#d adaptive_avg_pool#d"),
    (_prelu, "prelu"),
    (_embedding, "embedding"),
    (_matmul, "matmul mm bmm mv dot"),
    (_attention, "scaled_dot_product_attention"),
)
