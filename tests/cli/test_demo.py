from tests.support.processes import run


def test_the_demo_shows_a_growing_table():
    rows = [line.split() for line in run("demo").stdout.splitlines() if "%" in line]
    assert [row[:2] for row in rows] == [[str(n), str(2 * n)] for n in range(1, 6)]
    assert float(rows[-1][3].rstrip("%")) > 70
    assert rows[-1][5] == "v5:"
