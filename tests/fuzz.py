"""Checks generated programs, or the corpus, on the given targets. Exits with 1 if any check fails."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from generated.mlir.campaign import Campaign
from generated.mlir.check import CPU_TARGETS, TARGETS
from generated.mlir.sandbox import why_not_sanitized
from support import corpus_cases, mlir_opt, qemu

PROGRESS_EVERY = 250


def seed_range(text):
    return range(*map(int, text.split(":"))) if ":" in text else [int(text)]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seeds", type=seed_range, default=[], metavar="FIRST:END", help="a range of seeds, or one seed")
    add("--corpus", action="store_true", help="check the exported programs of tests/corpus")
    add("--replay", type=Path, nargs="+", default=[], metavar="FOLDER", help="check saved reproducers")
    add("--targets", type=lambda text: text.split(","), default=CPU_TARGETS, help=",".join(TARGETS))
    add("--rotate", action="store_true", help="give each seed one of the targets, in turn, and not all")
    add("--emulate", action="store_true", help="emulate even where the hardware exists")
    add("--sanitize", action="store_true", help="AddressSanitizer and UBSan; compute-sanitizer for cuda")
    add("--workers", type=int, default=os.cpu_count(), help="how many programs are checked at once")
    add("--failures", type=Path, default=Path("build/fuzz"), metavar="FOLDER", help="where reproducers go")
    add("--shrink", type=int, default=Campaign.shrink_attempts, metavar="N", help="attempts for a failure")
    add("--patience", type=int, default=Campaign.patience, metavar="SECONDS", help="until a check has hung")
    options = parser.parse_args()
    if not (options.seeds or options.corpus or options.replay):
        parser.error("nothing to check: give --seeds, --corpus or --replay")
    for target in options.targets:
        if problem := why_not(target, options):
            parser.error(f"cannot check {target}: {problem}")
    return options


def why_not(target, options):
    if target not in TARGETS:
        return f"the targets are {', '.join(TARGETS)}"
    if options.sanitize:
        has_sanitizer = target in CPU_TARGETS or (target == "cuda" and not options.emulate)
        return why_not_sanitized(target) if has_sanitizer else "it has no sanitizer"
    if target == "qemu" and not qemu.IS_INSTALLED:
        return qemu.LACK
    if target == "mlir-runner" and not mlir_opt.HAS_TOOLS:
        return "mlir-opt-22 and mlir-runner-22 are not installed"
    return "it takes generated programs only" if target == "mlir-runner" and options.corpus else None


def summary(outcomes):
    return "; ".join(f"{target}: {count} {outcome}" for (target, outcome), count in sorted(outcomes.items()))


def main():
    options = parse_arguments()
    campaign = Campaign(
        tuple(options.targets), options.failures, options.rotate, options.emulate, options.sanitize,
        options.shrink, options.patience,
    )  # fmt: skip
    subjects = [*options.replay, *(case.name for case in corpus_cases() if options.corpus), *options.seeds]
    outcomes = Counter()
    with tempfile.TemporaryDirectory(prefix="tilewright-fuzz-", ignore_cleanup_errors=True) as cache:
        os.environ |= {"TILEWRIGHT_CACHE_DIR": cache, "TRITON_CACHE_DIR": os.path.join(cache, "triton")}
        pool = ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"))
        try:
            for done, job in enumerate(as_completed([pool.submit(campaign.examine, s) for s in subjects]), 1):
                outcomes += job.result()
                if done % PROGRESS_EVERY == 0 or done == len(subjects):
                    print(f"{done} of {len(subjects)} programs. {summary(outcomes)}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return any(outcome == "failed" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
