import re

import pytest
from matplotlib.text import Text
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from tests.references import discrete_table

ODD = "<i>$a^$"
STRUCTURE = hw.Structure({"y": ["h", "c"], "h": [ODD, "b"]})
EXAMPLES = hw.draw_examples(STRUCTURE, 60, random_state=0)


def system(settings):
    on = settings == "1"
    return (on[ODD] & on.b | on.c).astype(int)


def told_study():
    study = hw.Study(STRUCTURE, random_state=0)
    study.tell(plate := study.ask(200), system(plate))
    study.ask(3)
    return study


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: hw.FrugalExp(STRUCTURE).fit(system, EXAMPLES), "h: AND, y: OR"),
        (lambda: hw.ControlExp(STRUCTURE).fit(system, EXAMPLES), "h: AND, y: OR"),
        (
            lambda: hw.LatentLearner(STRUCTURE, random_state=0).fit(EXAMPLES, system(EXAMPLES)),
            "AND",
        ),
        (told_study, "trials told 200 pending 3"),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_a_fit_shows_in_a_notebook_and_as_a_picture_with_names_as_text(make, shown):
    fitted = make()
    card, figure = fitted._repr_html_(), fitted.plot()
    assert shown in " ".join(re.sub("<.*?>", " ", card).split())
    assert "&lt;i&gt;$a^$" in card
    assert figure._repr_png_().startswith(b"\x89PNG")  # "$a^$" is no formula that could be drawn
    labels = [text.get_text() for text in figure.findobj(Text)]
    assert ODD in labels
    assert any(re.fullmatch(r"h\n.*AND", label) for label in labels)


def test_an_unfitted_learner_and_a_model_show_in_a_notebook():
    assert "fitted" in hw.FrugalExp(STRUCTURE)._repr_html_()
    X, y = discrete_table(60)
    X = X.rename(columns={"a": ODD})
    model = hw.expect(DecisionTreeRegressor().fit(X, y), X, density=hw.Mixture(method="em"))
    assert "&lt;i&gt;$a^$, b, c, d" in model._repr_html_()


def test_a_shared_cause_is_drawn_at_each_use_and_a_wide_gate_as_one():
    wide = [f"x{place}" for place in range(14)]
    structure = hw.Structure({"y": ["A", "B"], "A": ["power", *wide], "B": ["power", "b"]})

    def system(rows):
        on = rows == "1"
        return 1 * (on[["power", *wide]].any(axis=1) & (on.power | on.b))

    figure = hw.FrugalExp(structure, random_state=0).fit(system).plot()
    labels = [text.get_text() for axes in figure.axes for text in axes.texts]
    assert (labels.count("power"), labels.count("A\nOR")) == (2, 1)
    assert not any("part" in label for label in labels)
