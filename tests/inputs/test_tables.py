import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from statsmodels.api import families

import jaxreg
from tests.support import close, real_table, reference_output

LIBRARIES = {"pandas": lambda t: t, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def houses(m=300, towns=4):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, m),
            "town": np.array([f"town {i:02}" for i in range(towns)])[np.arange(m) % towns],
            "rooms": pd.array(rng.integers(1, 6, m), "Int64"),
            "garden": rng.random(m) < 0.5,
            "heating": pd.Categorical(rng.choice(["gas", "oil"], m), ["coal", "oil", "gas"]),
        }
    )
    return table.assign(price=3 * table.area + 40 * (np.arange(m) % towns) + rng.normal(0, 30, m))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("alpha", "towns"), [(0, 4), (0.5, 4), (0, 40), (0.5, 40)])
def test_equals_explicit_indicators(library, alpha, towns):
    table = houses(towns=towns)
    X = pd.get_dummies(table.drop(columns="price").astype({"heating": str}), drop_first=not alpha)
    given = LIBRARIES[library](table)
    model = jaxreg.fit(given, "price", alpha=alpha)
    close(
        jaxreg.predict(model, given),
        reference_output("squared_error", X.to_numpy(float), table.price, alpha),
    )
    assert model.feature_names[:4] == ("area", "rooms", "garden", f"town[town 0{int(not alpha)}]")
    assert "heating[coal]" not in model.feature_names


def test_order_and_names_of_levels_do_not_matter():
    table = houses()
    renamed = table.iloc[:, ::-1].assign(town=table.town.replace("town 00", "zed"))
    expected = jaxreg.predict(model := jaxreg.fit(table, "price", alpha=0.5), table)
    close(jaxreg.predict(jaxreg.fit(renamed, "price", alpha=0.5), renamed), expected)
    close(jaxreg.predict(model, pl.from_pandas(table.iloc[:, ::-1].assign(extra="x"))), expected)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda t: t.assign(area=t.area.mask(t.index == 7)),
            'missing value.*"area".*row 7.*drop or fill',
        ),
        (lambda t: t.assign(rooms=t.rooms.mask(t.index == 7)), 'missing value.*"rooms".*row 7'),
        (lambda t: t.assign(town=t.town.mask(t.index == 7)), 'missing value.*"town".*row 7'),
        (lambda t: t.assign(price=t.price.mask(t.index == 7)), 'missing value.*"price".*row 7'),
        (lambda t: t.assign(sold=pd.Timestamp(2020, 1, 1)), 'dates.*"sold".*row 0'),
        (lambda t: t.assign(sold="2020-01-31"), 'dates.*"sold".*row 0'),
        (lambda t: t.assign(id=[f"h{i}" for i in t.index]), 'nearly every row.*"id".*categorical'),
        (
            lambda t: t.assign(rooms=t.rooms.astype(str).mask(t.index == 7, "?")),
            r'"rooms".*\?.*row 7',
        ),
        (
            lambda t: t.assign(area=t.area.round(1).astype(str).str.replace(".", ",")),
            'numbers.*"area"',
        ),
        (lambda t: pd.read_csv(io.StringIO(t.to_csv(sep=";", index=False))), "separator ';'"),
        (lambda t: t.drop(columns="price"), 'column "price"'),
    ],
)
def test_refusals(library, change, words):
    with pytest.raises(ValueError, match=words):
        jaxreg.fit(LIBRARIES[library](change(houses())), "price")


def test_refusals_at_prediction():
    table = houses()
    model = jaxreg.fit(table, "price")
    with pytest.raises(ValueError, match=r"unseen level 'Rome'.*\"town\".*row 3"):
        jaxreg.predict(model, table.assign(town=table.town.mask(table.index == 3, "Rome")))
    with pytest.raises(ValueError, match='column "area"'):
        jaxreg.predict(model, table.drop(columns="area"))
    with pytest.raises(ValueError, match="indexes"):
        jaxreg.fit(table[["area"]], table.price.sort_values())


def test_categorical_accepts_a_doubtful_column():
    table = houses().astype({"rooms": str})
    assert "rooms[5]" in jaxreg.fit(table, "price", categorical=["rooms"]).feature_names


def test_housing(data_folder):
    table = real_table(data_folder, "housing")
    with pytest.raises(ValueError, match=r'207 missing values.*"total_bedrooms", first in row'):
        jaxreg.fit(table, "median_house_value")
    table = table.dropna()
    found = jaxreg.summary(jaxreg.fit(table, "median_house_value"), table, "median_house_value")
    peer = smf.ols(
        "median_house_value ~ " + "+".join(table.columns.drop("median_house_value")), table
    ).fit()
    close(np.sort(found.statistic), np.sort(peer.tvalues), rtol=1e-7)


def test_penguins(data_folder):
    table = real_table(data_folder, "penguins").dropna()
    model = jaxreg.fit(pl.from_pandas(table), "species", loss="softmax", alpha=0.01)
    X = pd.get_dummies(table.drop(columns="species")).to_numpy(float)
    close(
        jaxreg.predict(model, table, raw=True),
        reference_output("softmax", X, table.species, 0.01),
        atol=1e-7,
    )
    assert (jaxreg.predict(model, table) == table.species).mean() > 0.98


def test_bikes(data_folder):
    table = real_table(data_folder, "bike-hour")[["hr", "temp", "workingday", "cnt"]]
    model = jaxreg.fit(table, "cnt", loss="poisson", categorical=["hr"])
    peer = smf.glm("cnt ~ C(hr) + temp + workingday", table, family=families.Poisson()).fit(
        tol=1e-13
    )
    close(jaxreg.predict(model, table), peer.fittedvalues, rtol=1e-8)
    close(
        np.sort(jaxreg.summary(model, table, "cnt", robust=False).stderr),
        np.sort(peer.bse),
        rtol=1e-6,
    )


def test_a_record_batch_is_a_table():
    model = jaxreg.fit(pa.record_batch({"a": [1, 2, 3, 5], "b": [0, 1, 0, 2]}), [1, 12, 3, 25])
    close(jaxreg.predict(model, pa.record_batch({"b": [1], "a": [2]})), [12])


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"x": pd.arrays.SparseArray([0.0, 1, 0, 3])}),
        pd.DataFrame({"x": np.array([0, 1, 0, 3], ">f8")}),
        pd.DataFrame({"x": np.array([0, 1, 0, 3], np.float16)}),
        pd.DataFrame({"x": np.array([0, 1, 0, 3], np.longdouble)}),
        pl.DataFrame({"x": [0, 1, 0, 3]}, schema={"x": pl.Int128}),
    ],
)
def test_unusual_numbers(table):
    close(jaxreg.fit(table, [1, 3, 1, 7]).coef, [2])


@pytest.mark.parametrize(
    ("levels", "column"),
    [
        ([0, 1, 0, 1], pa.array([0, 1, 0, 1]).dictionary_encode()),
        (list("abab"), pa.array(list("abab"), pa.string_view())),
        (list("abab"), pa.array(list("abab")).dictionary_encode()),
    ],
)
def test_arrow_levels_match_those_of_pandas(levels, column):
    model = jaxreg.fit(pd.DataFrame({"c": pd.Categorical(levels)}), [1, 5, 3, 7])
    close(jaxreg.predict(model, pa.table({"c": column})), [2, 6, 2, 6])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame({"c": [[1], [2]] * 12}), "lists or other objects"),
        (pl.DataFrame({"c": [object()] * 24}), "lists or other objects"),
        (pl.DataFrame({"c": [None] * 24}), "24 missing values"),
        (pa.table({"c": [None] * 24}), "24 missing values"),
        (pd.DataFrame({"c": ["Male"] + ["male", "female"] * 11 + ["male"]}), "'Male' in row 0"),
        (pd.DataFrame({"c": ["caf\u00e9", "cafe\u0301"] * 12}), "differ only in"),
    ],
)
def test_odd_columns_are_named(table, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        jaxreg.fit(table, np.arange(24))
    assert 'column "c"' in str(caught.value)


def test_a_level_whose_type_changes_between_chunks():
    chunks = [(pd.DataFrame({"c": levels}), [0, 1]) for levels in ([1, 2], ["2", "A"])]
    with pytest.raises(ValueError, match="as text, in row 0 of chunk 1"):
        jaxreg.fit(jaxreg.stream(lambda: chunks), categorical=["c"])


def test_indexes_are_compared_by_their_labels():
    X, y = pd.DataFrame({"x": [0, 1, 2]}), pd.Series([1, 3, 5])
    close(jaxreg.fit(X.set_axis(pd.Index([0, 1, 2], dtype="Int64")), y).coef, [2])
    with pytest.raises(ValueError, match="differ, first in row 1"):
        jaxreg.fit(X.set_axis(pd.Index([0, None, 2], dtype="Int64")), y)
