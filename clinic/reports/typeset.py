"""A script: the report's JSON on standard input, its PDF on standard output.

Typst keeps its last ten documents in memory, over 150 MB, so it runs in a process that then ends.
"""

import sys
from pathlib import Path

import typst

if __name__ == "__main__":
    here = Path(__file__).parent
    pdf = typst.compile(
        str(here / "report.typ"),
        font_paths=[str(here / "fonts")],
        ignore_system_fonts=True,
        sys_inputs={"report": sys.stdin.buffer.read().decode()},
        pdf_standards=["a-2b"],
        timestamp=int(sys.argv[1]),
    )
    sys.stdout.buffer.write(pdf)
