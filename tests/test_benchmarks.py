"""The one benchmark that reaches inside a result still runs. Its times are not judged."""

from dataclasses import replace

from benchmarks import engine


def test_the_bare_products_are_found(monkeypatch):
    calls = []
    monkeypatch.setitem(engine.WORKLOADS, "dense", replace(engine.WORKLOADS["dense"], rows=500))
    monkeypatch.setattr(engine, "median_seconds", lambda work: (1.0, calls.append(found := work()) or found))
    row = engine._floor("dense")
    model, square, product = calls
    assert (square.shape, product.shape) == ((len(model.params),) * 2, model.params.shape)
    assert float(row["bare products"]) == 2 * model.iterations
