"""Time jaxreg beside its peers, on whichever backend JAX has."""

import argparse
import re
import warnings

from benchmarks import broad, descent, exact, harness, report, resources, selection, tables

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("only", nargs="?", default="", help="a regular expression for 'group: name'")
parser.add_argument("--seed", type=int, default=0, help="of the shapes across the board")
parser.add_argument("--write", action="store_true", help="put the figures in docs/benchmarks.md")
arguments = parser.parse_args()
if arguments.write and arguments.only:
    parser.error("--write takes the figures of one whole run")

warnings.simplefilter("ignore")  # peers warn at loose tolerances, and their error is checked anyway
broad.register(arguments.seed)
groups = [module.GROUP for module in (exact, descent, selection, tables, broad)]
print(report.hardware(), report.line(report.HEADINGS), sep="\n")
results, figures = [], []
for case in sorted(harness.CASES, key=lambda case: groups.index(case[0])):
    if re.search(arguments.only, f"{case[0]}: {case[1]}"):
        results.append(harness.run(*case))
        print(report.row(results[-1]), flush=True)
if drawn := [result for result in results if result.group == broad.GROUP]:
    print(report.summary(drawn))
if re.search(arguments.only, resources.GROUP):
    for figure in resources.figures():
        figures.append(figure)
        print(report.line(figure), flush=True)
if arguments.write:
    report.write(results, figures, arguments.seed)
