import pandas as pd

from symid import load


def test_a_record_of_seventy_years_keeps_its_order(tmp_path):
    dates = pd.date_range("1950-01-01", "2020-01-01", freq="YS") + pd.Timedelta(days=14)
    rows = "".join(f"{date:%d.%m.%y},{n}\n" for n, date in enumerate(dates))
    (tmp_path / "level.csv").write_text("date,u\n" + rows)
    assert load(tmp_path / "level.csv")["u"].values.tolist() == list(range(71))
