"""Checks the torch.compile backend against eager on generated programs. Exits with 1 if any differs."""

import argparse
import os
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from fuzz import PROGRESS_EVERY, seed_range
from generated.mlir.sandbox import Failure, Sandbox
from generated.pytorch.check import check_seed, shrunk


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--seeds",
        type=seed_range,
        nargs="+",
        required=True,
        metavar="FIRST:END",
        help="ranges, or single seeds",
    )
    add("--device", default="cpu", choices=("cpu", "cuda"))
    add("--workers", type=int, default=os.cpu_count(), help="how many programs are checked at once")
    add("--shrink", type=int, default=30, metavar="N", help="how many smaller programs to try for a failure")
    return parser.parse_args()


def main():
    options = parse_arguments()
    seeds, idle, failed = [seed for part in options.seeds for seed in part], queue.SimpleQueue(), []

    def examine(seed):
        sandbox = idle.get()
        try:
            sandbox.call(check_seed, seed, options.device)
        except Failure as failure:
            failed.append(seed)
            try:
                report = sandbox.call(shrunk, seed, options.device, options.shrink)
            except Failure:
                report = failure
            print(f"--- seed {seed}: {report}", flush=True)
        finally:
            idle.put(sandbox)

    with tempfile.TemporaryDirectory(prefix="tilewright-fuzz-", ignore_cleanup_errors=True) as cache:
        os.environ |= {"TILEWRIGHT_CACHE_DIR": cache, "TRITON_CACHE_DIR": os.path.join(cache, "triton")}
        sandboxes, pool = [Sandbox() for _ in range(options.workers)], ThreadPoolExecutor(options.workers)
        for sandbox in sandboxes:
            idle.put(sandbox)
        try:
            for done, _ in enumerate(pool.map(examine, seeds), 1):
                if done % PROGRESS_EVERY == 0 or done == len(seeds):
                    print(f"{done} of {len(seeds)} programs. Failed: {sorted(failed) or 'none'}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
            for sandbox in sandboxes:
                sandbox.stop()
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
