"""The comparisons, in words."""

from search.results.comparisons import Comparison
from search.wording import counted


def verdict_sentence(
    comparisons: list[Comparison], metric: str, first: str, failed: list[str]
) -> str:
    sentences = [f"{', '.join(failed)} failed."] if failed else []
    if standing := [comparison for comparison in comparisons if not comparison.failed]:
        sentences.append(_differences(standing, metric, first))
    elif not comparisons:
        sentences.append(f"{first} is the only entry, so there is nothing to compare it with.")
    return " ".join(sentences)


def _differences(comparisons: list[Comparison], metric: str, first: str) -> str:
    own = [comparison for comparison in comparisons if comparison.metric == metric]
    if all(comparison.interval.low is None for comparison in own):
        return "No verdict: it takes at least two finished confirm seeds and three test clips."

    clauses, unclear = _settled(own, first), [c for c in own if c.verdict == "unclear"]
    if unclear:
        clauses.append(f"no {'other entry' if clauses else 'entry'} clearly differs from {first}")
    sentences = [f"On test {metric}, {'; '.join(clauses)}."]
    if within_reach := [(c.interval.more_seeds, c.label) for c in unclear if c.interval.more_seeds]:
        more, label = min(within_reach)
        sentences.append(f"About {counted(more, 'more seed')} might settle {label}.")
    elif unclear:
        sentences.append("More seeds alone would not settle it.")
    for other in dict.fromkeys(c.metric for c in comparisons if c.metric != metric):
        if settled := _settled([c for c in comparisons if c.metric == other], first):
            name = "fdr at equal recall" if other == "fdr" else other
            sentences.append(f"On {name}, {'; '.join(settled)}.")
    return " ".join(sentences)


def _settled(comparisons: list[Comparison], first: str) -> list[str]:
    clauses = []
    for verdict in ("better", "worse"):
        if labels := [c.label for c in comparisons if c.verdict == verdict]:
            verb = "is" if len(labels) == 1 else "are"
            clauses.append(f"{', '.join(labels)} {verb} {verdict} than {first}")
    return clauses
