"""Solves LP files with HiGHS: `highs.py GAP FILE...`.

Prints a line for each file: the objective or `infeasible`, then the seconds spent solving.
GAP is the relative distance from the lower bound at which HiGHS may stop.
"""

import sys
import time

import highspy


def solve(path: str, gap: float) -> str:
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("mip_rel_gap", gap)
    solver.setOptionValue("mip_abs_gap", 0.0)
    if solver.readModel(path) == highspy.HighsStatus.kError:
        sys.exit(f"{path} is not an LP file")
    started = time.perf_counter()
    solver.run()
    seconds = time.perf_counter() - started
    status = solver.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return f"infeasible {seconds}"
    if status != highspy.HighsModelStatus.kOptimal:
        sys.exit(f"{path}: {solver.modelStatusToString(status)}")
    return f"{solver.getObjectiveValue()} {seconds}"


if __name__ == "__main__":
    for lp_file in sys.argv[2:]:
        print(solve(lp_file, float(sys.argv[1])))
