"""The check of LightGBM's text from outside.

LightGBM trusts its text. It can abort on what it cannot parse, loop for ever through a cycle of nodes, and read beyond
an array at a wrong index. A trial cannot reach every branch, so each tree's structure is checked here first.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from betahat.cancellation import checkpoint
from betahat.models.bundle import bad_bundle
from betahat.models.trees import import_lightgbm

MOST_LEAVES = 4096
TRIAL = Path(__file__).with_name("tree_trial.py")
TRIAL_SECONDS = 120
TRIAL_BYTES, TRIAL_BYTES_A_CHARACTER = 2 << 30, 20

_INTEGERS = ("split_feature", "decision_type", "left_child", "right_child", "leaf_count", "internal_count")
_ARRAYS = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight", "internal_count"),
)
_HEADER = re.compile(
    r"tree\nversion=v4\nnum_class=(?P<outputs>[0-9]{1,6})\nnum_tree_per_iteration=(?P=outputs)\nlabel_index=0\n"
    r"max_feature_idx=(?P<last_feature>[0-9]{1,9})\nobjective=[\w :.]+\nfeature_names=.*\nfeature_infos=.*\n"
    r"(?:tree_sizes=(?P<sizes>[0-9 ]+)\n)?\n"
)
_TREE = re.compile(
    r"Tree=[0-9]+\nnum_leaves=(?P<leaves>[0-9]{1,4})\nnum_cat=(?P<sets>[0-9]{1,4})\n"
    + "".join(rf"{name}=(?P<{name}>[-0-9 {'' if name in _INTEGERS else '+.einf'}]*)\n" for name in _ARRAYS)
    + r"(?:cat_boundaries=(?P<boundaries>[0-9 ]+)\ncat_threshold=(?P<bits>[0-9 ]+)\n)?"
    + r"is_linear=0\nshrinkage=[-+.0-9e]+\n\n\n"
)


def check_trees(text: str, features: int, outputs: int) -> None:
    header = _HEADER.match(text)
    if not header or re.search("[\r\0]", text):
        raise bad_bundle("its trees are not in LightGBM's format")
    if (int(header["last_feature"]) + 1, int(header["outputs"])) != (features, outputs):
        raise bad_bundle("its trees are for other inputs or classes")
    sizes, end = [], header.end()
    while (tree := _TREE.match(text, end)) and _is_sound(tree, features):
        checkpoint()
        sizes.append(str(tree.end() - end))
        end = tree.end()
    if not text.startswith("end of trees\n", end) or not sizes or len(sizes) % outputs:
        raise bad_bundle(f"its tree {len(sizes)} is damaged")
    # Where the text states the trees' lengths, LightGBM looks for each tree by those.
    if header["sizes"] not in (None, " ".join(sizes)):
        raise bad_bundle("its trees are not of the lengths that it states")
    _try_apart(text)


def _is_sound(tree: re.Match[str], features: int) -> bool:
    leaves, sets = int(tree["leaves"]), int(tree["sets"])
    try:
        arrays = {
            name: np.array(text.split(" ") if text else [], np.int32 if name in _INTEGERS else float)
            for name, text in zip(_ARRAYS, tree.group(*_ARRAYS), strict=True)
        }
        boundaries = np.array((tree["boundaries"] or "0").split(" "), np.int32)
        bits = np.array(tree["bits"].split(" ") if tree["bits"] else [], np.uint32)
    except (ValueError, OverflowError):
        return False
    if len(arrays["leaf_value"]) != leaves or not np.isfinite(arrays["leaf_value"]).all():
        return False
    if leaves == 1:
        return sets == 0
    lengths = {name: leaves if name.startswith("leaf") else leaves - 1 for name in arrays}
    if leaves > MOST_LEAVES or any(len(array) != lengths[name] for name, array in arrays.items()):
        return False
    # A child is a later node, or the complement of a leaf's number. Every leaf and node but the root is a child once.
    children = np.array([arrays["left_child"], arrays["right_child"]])
    # A split of a category has the number of a set of levels as its threshold.
    set_numbers = arrays["threshold"][arrays["decision_type"] % 2 == 1]
    return bool(
        np.array_equal(np.sort(children, axis=None), np.r_[-leaves:0, 1 : leaves - 1])
        and ((children < 0) | (children > np.arange(leaves - 1))).all()
        and ((arrays["split_feature"] >= 0) & (arrays["split_feature"] < features)).all()
        and ((arrays["decision_type"] >= 0) & (arrays["decision_type"] < 12)).all()
        and np.isin(set_numbers, np.arange(sets)).all()
        and (len(boundaries), boundaries[-1]) == (sets + 1, len(bits))
        and (np.diff(boundaries) >= 0).all()
    )


def _try_apart(text: str) -> None:
    # Without this, a server that cannot load LightGBM would blame the bundle.
    import_lightgbm()
    limits = TRIAL_BYTES + TRIAL_BYTES_A_CHARACTER * len(text), TRIAL_SECONDS
    # -P keeps this folder's modules from shadowing the standard library's.
    command = [sys.executable, "-P", str(TRIAL), *map(str, limits)]
    if subprocess.run(command, input=text.encode(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode:
        raise bad_bundle("LightGBM cannot load its trees, or cannot predict with them")
