import pytest

import subnyq as sq
from subnyq.evaluate.bibliography import format_bibliography
from subnyq.evaluate.method_specs import parse_methods


def test_annotations_may_name_types_that_are_never_imported(grey):
    def solve(y: OnlyChecked, op, noise):  # noqa: F821
        return op.adjoint(y) + noise

    op = sq.Spectral(grey.shape, 0.1)
    [spec] = parse_methods(solve, "fast")
    assert (spec.solve(op(grey), op, 2.0) == op.adjoint(op(grey)) + 2).all()


def test_commas_within_brackets_do_not_separate_methods():
    first, second = parse_methods("tv@weight=(1, 2)@label=TV (a, b), linear@best", "fast")
    assert (first.label, first.settings) == ("TV (a, b)", {"effort": "fast", "weight": (1, 2)})
    assert (second.label, second.settings) == ("linear@best", {"effort": "best"})


def test_duplicate_labels_are_rejected():
    with pytest.raises(ValueError, match="distinct labels"):
        parse_methods("tv@label=A,linear@label=A", "fast")


@pytest.mark.parametrize("name", sq.methods())
def test_every_published_method_has_a_bibtex_entry(name):
    citation = sq.methods()[name].citation
    user_spec, *entries = format_bibliography(parse_methods(name, "fast")).split("\n\n")
    assert "@misc{subnyq," in user_spec
    first_author = citation.split(",")[0].split()[0]
    assert [first_author in entry for entry in entries] == [True] * (first_author != "subnyq")
