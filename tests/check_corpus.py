"""Runs the whole corpus under --check-each-pass: `python tests/check_corpus.py [TARGET | NAME | GROUP]...`"""

import sys
import time

from support import corpus_cases

from tilewright import Error, ir
from tilewright.targets.names import is_known

DEFAULT_TARGETS = ("avx2", "avx512", "cuda")


def main(words):
    targets = [word for word in words if is_known(word)] or DEFAULT_TARGETS
    cases = corpus_cases(*(word for word in words if not is_known(word)))
    failures = 0
    for target in targets:
        for case in cases:
            start = time.process_time()
            try:
                outcome = "; ".join(ir.PassManager(f"lower{{target={target}}}").check(case.module()))
            except Error as error:
                failures, outcome = failures + 1, f"FAILED\n{error}"
            print(f"{target} {case} ({time.process_time() - start:.1f} s): {outcome}", flush=True)
    print(f"{failures} of {len(targets) * len(cases)} failed")
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
