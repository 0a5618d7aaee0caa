"""Tables and text as LaTeX, in which whatever the user wrote stays text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from ._tables import Table

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa mu pi rho sigma tau phi chi omega"
_REPLACEMENTS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\, these would be options.
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.upper()}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\u2264": r"$\leq$",
    "\u2265": r"$\geq$",
    "\u2212": "$-$",
}
_MINUS = re.compile(r"(?:^|(?<=[ (]))-(?=[0-9])")

_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx,iftex}
\setlength{\parindent}{0pt}
\ifPDFTeX
%s\fi
\begin{document}
\sloppy
%s
\end{document}
"""
# pdfLaTeX knows few scripts. It prints the number of a character that it does not know.
_FALLBACK = (
    r"\ifcsname u8:\detokenize{%s}\endcsname\else\DeclareUnicodeCharacter{%04X}{[U+%04X]}\fi"
)


def escape(value: object) -> str:
    """Write text so that LaTeX prints it as it is."""
    shown = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", str(value)))
    text = _MINUS.sub("\u2212", shown).translate(str.maketrans(_REPLACEMENTS))
    return re.sub("-(?=-)", "-{}", text)


def table_float(table: Table) -> str:
    """Give a table that shrinks to the line if it is wider. It needs booktabs and graphicx."""
    frame = table.frame
    header, *body = (
        " & ".join(map(escape, cells)) + r" \\"
        for cells in [(frame.index.name or "", *frame.columns), *frame.itertuples()]
    )
    lines = [
        r"% This needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escape(table.title)}.}}",
        rf"\label{{tab:{table.name.replace('_', '-')}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(frame.columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def document(sections: Mapping[str, Sequence[str]], tables: Sequence[Table]) -> str:
    """Give a whole document: each section's paragraphs, and then the tables."""
    parts = []
    for title, paragraphs in sections.items():
        parts += [rf"\section*{{{escape(title)}}}", *map(escape, paragraphs)]
    for number, table in enumerate(tables):
        # LaTeX can hold back only so many tables at a time.
        parts += [r"\clearpage"] * (number % 10 == 0) + [table_float(table)]
    body = "\n\n".join(parts)
    fallbacks = [_FALLBACK % (c, ord(c), ord(c)) for c in sorted(set(body)) if not c.isascii()]
    return _DOCUMENT % ("\n".join([r"\usepackage[T1]{fontenc}", *fallbacks, ""]), body)
