"""Legal pass orders other than that of `lower`."""

from tilewright.lowering.pipelines.lower import Lower

_CLEANUPS = ("cse", "canonicalize", "hoist", "simplify-indices")
_ON_TENSORS = (
    *_CLEANUPS, "fuse", "fuse", "form-scans", "widen", "decompose", "simplify-math", "collapse-axes",
    "merge-loops", "split-reductions",
)  # fmt: skip
_REQUIRED = ("widen", "decompose")
PLACES = 16


def random_order(choose):
    """Passes to run on tensors, and cleanups with their places in the back end, from 0 to `PLACES`."""
    early, late = [], []
    while len(early) < 12 and choose.chance(0.85):
        early.append(choose.pick(_ON_TENSORS))
    while len(late) < 4 and choose.chance(0.55):
        late.append((choose.integer(0, PLACES), choose.pick(_CLEANUPS)))
    return early, late


def passes_for(target, early, late):
    """With no `late` passes this stops on tensors, and all of `lower` follows.

    Otherwise it replaces `lower`, whose optional passes on tensors then run only if they are in `early`.
    """
    passes = Lower(target).expand()
    names = [step.name for step in passes]
    start, end = (
        names.index("form-scans"),
        names.index("split-reductions" if "split-reductions" in names else "merge-loops"),
    )
    named = {step.name: step for step in passes[start:]}
    front = [*passes[:start], *(named[name] for name in early if name in named)]
    if not late:
        return front
    back = list(passes[end + 1 :])
    on_tix = next(k for k, step in enumerate(back) if step.name.startswith("tix-to-"))
    for place, name in sorted(late, reverse=True):
        back.insert(place * on_tix // PLACES, named[name])
    return [*front, *(named[name] for name in _REQUIRED if name not in early), *back]
