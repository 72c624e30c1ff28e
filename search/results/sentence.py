"""The comparisons, in words."""

from search.results.comparisons import Comparison
from search.wording import counted


def verdict_sentence(
    comparisons: list[Comparison],
    metric: str,
    first: str,
    failed: list[str],
    has_folds: bool = False,
) -> str:
    sentences = [f"{', '.join(failed)} failed."] if failed else []
    if standing := [comparison for comparison in comparisons if not comparison.failed]:
        sentences.append(_differences(standing, metric, first, has_folds))
    elif not comparisons:
        sentences.append(f"{first} is the only entry, so there is nothing to compare it with.")
    return " ".join(sentences)


def _differences(comparisons: list[Comparison], metric: str, first: str, has_folds: bool) -> str:
    own = [comparison for comparison in comparisons if comparison.metric == metric]
    if all(comparison.interval.low is None for comparison in own):
        return "No verdict: it takes at least two finished confirm seeds and three test clips."

    clauses, unclear = _settled(own, first), [c for c in own if c.verdict == "unclear"]
    if unclear:
        which = "other entry" if clauses else "entry"
        nearest = max(unclear, key=lambda c: c.interval.mean or 0)
        best = f" (the best, {nearest.label}: {nearest.interval})" if nearest.interval.low else ""
        clauses.append(f"no {which} clearly differs from {first}{best}")
    sentences = [f"On test {metric}, {'; '.join(clauses)}."]
    if within_reach := [(c.interval.more_seeds, c.label) for c in unclear if c.interval.more_seeds]:
        more, label = min(within_reach)
        sentences.append(f"About {counted(more, 'more seed')} might settle {label}.")
    elif unclear:
        offer = "" if has_folds else ": that takes more test clips, as search.folds gives"
        sentences.append(f"More seeds alone would not settle it{offer}.")
    for other in dict.fromkeys(c.metric for c in comparisons if c.metric != metric):
        if settled := _settled([c for c in comparisons if c.metric == other], first):
            name = "fdr at equal recall" if other == "fdr" else other
            sentences.append(f"On {name}, {'; '.join(settled)}.")
    return " ".join(sentences)


def _settled(comparisons: list[Comparison], first: str) -> list[str]:
    clauses = []
    for verdict in ("better", "worse"):
        if settled := [c for c in comparisons if c.verdict == verdict]:
            verb, labels = "are" if settled[1:] else "is", ", ".join(c.label for c in settled)
            margins = ", ".join(str(c.interval) for c in settled)
            clauses.append(f"{labels} {verb} {verdict} than {first} ({margins})")
    return clauses
