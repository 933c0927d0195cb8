"""Z3 models of what index expressions and integer ops mean. They know no rule of the simplifier."""
