"""Writes seeded random cases, with DuckDB's answers, for tests/suite/sql/differential.rs.

Usage: python tests/sql/generate.py DIRECTORY FIRST_SEED COUNT

It avoids the differences from DuckDB that the docs list, and nothing else.
"""

import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import answers

TABLES = """CREATE TABLE t (ts TIMESTAMP, id INT, k VARCHAR, n INT, big BIGINT, x DOUBLE,
  odd DOUBLE, m DECIMAL(10, 2), p BOOLEAN) WITH (event_time = 'ts');
CREATE TABLE names (key INT, name VARCHAR) WITH (kind = 'lookup');
"""

TEXTS = ["", "a", "ab", "B_a%", " ü ", "12"]
INTS = ["0", "1", "-1", "2", "7", "2147483647", "-2147483648"]
CELLS = [
    TEXTS,
    INTS,
    ["0", "-3", "5", "9223372036854775807", "-9223372036854775808"],
    ["0.0", "0.5", "-2.25", "3", "1000.125", "32.15", "2.675"],
    ["nan", "inf", "-inf", "0.0", "-0.0", "2.5", "1e300"],
    ["0", "0.01", "-2.50", "99999999.99", "17.35"],
    ["true", "false"],
]

# For each type, its leaves and its forms. A type in braces stands for an operand.
GRAMMAR = {
    "int": (
        ["n", "big", "id"],
        "({int} + {int}); ({int} - 3); ({int} * {int}); ({int} // {int}); ({int} % {int});"
        "abs({int}); (- {int}); length({text}); strpos({text}, {text}); CAST({double} AS INT);"
        "CAST({decimal} AS BIGINT); hour({time}); extract(dow FROM {time}); week({time});"
        "date_diff('minute', {time}, {time}); date_diff('month', {time}, {time});"
        "({int} & {int}); xor({int}, {int}); ({int} >> {int}); ({int} << (id % 9));"
        "epoch_ms({time}); list_value({int}, {int})[id % 5 - 2];"
        "CAST(json_array({int}, {text}) -> 0 AS BIGINT)",
    ),
    "double": (
        ["x", "odd"],
        "({double} + {double}); ({double} * {int}); ({double} / {double}); ({int} / {int});"
        "floor({double}); round({double}, 1); trunc({double}); sqrt({double}); ln({double});"
        "exp({double}); cos({double}); pow({double}, 2); CAST({decimal} AS DOUBLE); epoch({time})",
    ),
    "decimal": (
        ["m"],
        "({decimal} + {decimal}); ({decimal} - 0.5); round({decimal}, 1); ceil({decimal});"
        "abs({decimal})",
    ),
    "text": (
        ["k", "k", "concat(k, 'a')"],
        "({text} || {text}); concat({text}, {int}); upper({text}); lower({text}); trim({text});"
        "substring({text}, id % 7 - 3, id % 5 - 2); left({text}, id % 5 - 2);"
        "right({text}, id % 5 - 2); replace({text}, 'a', {text}); CAST({decimal} AS VARCHAR);"
        "(json_object('a', [{text}, {text}]) ->> '$.a[#-1]');"
        "split_part({text}, 'a', id % 5 - 2); CAST({time} AS VARCHAR);"
        r"regexp_replace({text}, '(a)(.?)', '\2\1', 'g'); regexp_extract({text}, '\d+|[ab]\W*')",
    ),
    "time": (
        ["ts"],
        "({time} + INTERVAL '40' DAY); ({time} - INTERVAL '90 seconds');"
        "date_trunc('hour', {time}); date_trunc('week', {time}); date_trunc('quarter', {time});"
        "({time} + id * INTERVAL '7' HOUR);"
        "strptime(strftime({time}, '%d %b %Y %X'), '%d %b %Y %X')",
    ),
    "bool": (
        ["p", "(n > 0)", "(odd >= x)"],
        "({bool} AND {bool}); ({bool} OR {bool}); (NOT {bool}); ({int} < {int});"
        "({double} = {double}); ({text} <= {text}); ({decimal} > {int}); ({double} IS NULL);"
        "({int} IN (1, 2, NULL)); ({double} BETWEEN {double} AND {double}); isnan({double});"
        "({text} IS DISTINCT FROM {text}); ({text} LIKE '%a_'); ({text} ILIKE {text});"
        "starts_with({text}, {text}); regexp_matches({text}, '^b.a', 'i'); ({text} ~ 'a.?')",
    ),
}
ANY_TYPE = (
    "coalesce({same}, {same}); nullif({same}, {same}); least({same}, {same});"
    "greatest({same}, {same}); CASE WHEN {bool} THEN {same} ELSE {same} END"
)

AGGREGATES = (
    "count(*); count(k); count(DISTINCT odd); count(DISTINCT k); count(DISTINCT big); sum(big);"
    "sum(m); sum(x); avg(n); min(k); max(big); max(odd + 0); count_if(p); bool_and(p);"
    "median(x); median(n); median(m); quantile_cont(x, 0.9); quantile_disc(big, 0.3); stddev(x);"
    "var_pop(n); covar_samp(x, id); regr_slope(x, id); regr_intercept(x, id); arg_min(k, id);"
    "arg_max(m, id)"
)
OVER_ANY_FRAME = (
    "count(*); count(k); sum(big); sum(m); sum(x); avg(n); min(k); max(odd + 0); bool_or(p);"
    "var_pop(x); arg_min(k, id)"
)
BACK = ["UNBOUNDED PRECEDING", "9 PRECEDING", "2 PRECEDING"]
CONDITIONS = ["true", "p", "n <> 1", "k <> ''", "odd > 0", "k LIKE 'a%' OR big < 0", "m IS NULL"]


class Generator:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)

    def form(self, forms: str) -> str:
        return self.rng.choice(forms.split(";")).strip()

    def expression(self, kind: str, depth: int) -> str:
        leaves, forms = GRAMMAR[kind]
        if depth == 0:
            return self.rng.choice(leaves)
        text = self.form(forms if self.rng.random() < 0.8 else ANY_TYPE)
        first, *holes = text.replace("{same}", f"{{{kind}}}").split("{")
        for hole in holes:
            operand, rest = hole.split("}")
            first += self.expression(operand, self.rng.randrange(depth)) + rest
        # DuckDB's TRY gives NULL for a failure in any part, and Fogline only for that part.
        return f"/*try*/({first})"

    def rows(self) -> list[str]:
        time = datetime(self.rng.choice([1969, 2023]), 12, 31, 23, 30, tzinfo=UTC)
        lines = []
        for row in range(self.rng.randint(5, 60)):
            time += timedelta(seconds=self.rng.choice([0, 1, 30, 60, 60, 120, 400]))
            cells = (self.rng.choice([*values, "NULL"]) for values in CELLS)
            lines.append("|".join([f"{time:%Y-%m-%d %H:%M:%S}", str(row), *cells]))
        return lines

    def minutes(self, *choices: int) -> str:
        return f"INTERVAL '{self.rng.choice(choices)}' MINUTE"

    def window(self, table: str, time: str) -> str:
        if self.rng.random() < 0.4:
            return f"TUMBLE({table}, {time}, {self.minutes(1, 7, 20)})"
        return f"HOP({table}, {time}, {self.minutes(1, 2, 3)}, {self.minutes(3, 10, 90)})"

    def aggregates(self) -> str:
        filters = ["", "", f" FILTER (WHERE {self.rng.choice(CONDITIONS)})"]
        calls = (self.form(AGGREGATES) + self.rng.choice(filters) for _ in range(4))
        return ", ".join(f"{call} AS a{index}" for index, call in enumerate(calls))

    def framed(self, *windows: str) -> str:
        calls = (f"{self.form(OVER_ANY_FRAME)} OVER ({window})" for window in windows)
        return ", ".join(f"{call} AS f{index}" for index, call in enumerate(calls))

    def overs(self, key: str, where: str) -> list[str]:
        pick = self.rng.choice
        along = self.framed(
            "keyed ORDER BY ts",
            f"keyed ORDER BY ts, id ROWS {pick(BACK)}",
            "ORDER BY ts, id ROWS BETWEEN 20 PRECEDING AND 2 PRECEDING",
            f"keyed ORDER BY ts RANGE {self.minutes(1, 5, 30)} PRECEDING",
        )
        ahead = pick(["CURRENT ROW", "3 FOLLOWING", "UNBOUNDED FOLLOWING"])
        within = self.framed(
            "own",
            f"own ORDER BY {pick(['n', 'k DESC', 'odd'])}",
            f"own ORDER BY id ROWS BETWEEN {pick(BACK)} AND {ahead}",
            f"own ORDER BY ts RANGE BETWEEN CURRENT ROW AND {self.minutes(1, 5)} FOLLOWING",
        )
        return [
            f"SELECT id, {along}, median(x) OVER (keyed ORDER BY ts, id ROWS 4 PRECEDING) AS middle"
            f" FROM t {where} WINDOW keyed AS (PARTITION BY {key})",
            f"SELECT id, {within}, lead(k, 2) OVER (own ORDER BY id) AS next, count(DISTINCT n)"
            f" OVER own AS kinds FROM TUMBLE(t, ts, {self.minutes(7, 90)})"
            f" WINDOW own AS (PARTITION BY window_end{pick(['', ', p'])})",
        ]

    def live_tables(self, key: str, where: str) -> list[str]:
        pick = self.rng.choice
        order = f"{pick(['ts DESC', 'x', 'k DESC NULLS FIRST', 'big DESC'])}"
        rank = pick(["rank()", "dense_rank()"])
        totals = f"SELECT {key} AS g, count(*) AS c FROM t {where} GROUP BY g"
        windows = f"SELECT {key} AS g, count(*) AS c FROM {self.window('t', 'ts')}"
        windows += " GROUP BY window_end, g"
        return [
            f"SELECT {key} AS g, {self.aggregates()} FROM t {where} GROUP BY ALL",
            f"SELECT {self.aggregates()} FROM t {where}",
            f"SELECT DISTINCT {key} AS g, p FROM t {where}",
            f"SELECT DISTINCT ON ({key}) id FROM t {where} ORDER BY {key}, {order}, id",
            f"SELECT id FROM t QUALIFY {rank} OVER (PARTITION BY {key} ORDER BY {order}) < 3",
            f"SELECT id, {self.framed(f'PARTITION BY {key}', 'ORDER BY n, id')} FROM t {where}",
            f"SELECT id FROM t {where} ORDER BY {order}, id LIMIT 4 OFFSET {pick([0, 3])}",
            f"SELECT c, count(*) AS keys FROM ({pick([totals, windows])}) GROUP BY c",
            f"SELECT id, c FROM t {pick(['', 'LEFT', 'FULL'])} JOIN ({totals}) ON {key} = g",
            f"SELECT c FROM ({totals}) UNION {pick(['', 'ALL'])} SELECT c FROM ({windows})",
        ]

    def time_joins(self, where: str) -> list[str]:
        pick = self.rng.choice
        both = f"WITH b AS (SELECT * FROM t {where})"
        key = pick(["a.p = b.p", "a.k = b.k", "a.n = b.big"])
        span = pick(
            [
                f"b.ts BETWEEN a.ts - {self.minutes(0, 2)} AND a.ts + {self.minutes(1, 9)}",
                f"b.ts > a.ts + {self.minutes(1)} AND b.ts - a.ts < {self.minutes(3, 20)}",
                f"b.ts >= a.ts AND b.ts <= a.ts + a.id % 5 * {self.minutes(2)}",
                f"abs(epoch(a.ts - b.ts)) < {pick([1, 61, 500])}",
                "b.ts < a.ts",
            ]
        )
        pairs = "SELECT a.id, b.id AS other FROM t a"
        near = f"SELECT a.ts, b.x FROM t a JOIN b ON {key} AND abs(epoch(a.ts - b.ts)) <= 120"
        # DuckDB chooses freely among rows that are equally near, so only their times are compared.
        nearest = f"SELECT a.id, b.ts FROM t a ASOF {pick(['', 'LEFT'])} JOIN b ON {key} AND"
        return [
            f"{both} {pairs} {pick(['', 'LEFT', 'RIGHT', 'FULL'])} JOIN b ON {key} AND {span}",
            f"{both} {pairs}, b WHERE {span} AND a.x < b.x",
            f"{both} {pairs} JOIN b ON {key}",
            f"{both}, near AS ({near}) SELECT window_end, sum(x) AS x FROM"
            f" {self.window('near', 'ts')} GROUP BY ALL",
            f"{both} {nearest} a.ts {pick(['>=', '>', '>', '<=', '<'])} b.ts",
        ]

    def filled(self, key: str, where: str) -> str:
        slide, fill = self.minutes(1, 2), self.minutes(1, 3, 90)
        window = self.rng.choice(
            [f"TUMBLE(t, ts, {slide}", f"HOP(t, ts, {slide}, {self.minutes(4)}"]
        )
        query = f"SELECT window_end, {key} AS g, count(*) AS c, sum(m) AS m FROM {window}{{}})"
        query += f" {where} GROUP BY ALL"
        return (
            f"{query.format(f', fill => {fill}')} /* in DuckDB: WITH a AS ({query.format('')}),"
            f" b AS (SELECT DISTINCT g, unnest(generate_series(window_end, window_end + {fill},"
            f" {slide})) AS e FROM a) SELECT e AS window_end, b.g, coalesce(c, 0) AS c, m FROM b"
            " LEFT JOIN a ON e = window_end AND a.g IS NOT DISTINCT FROM b.g"
            f" WHERE e <= (SELECT max(window_end) FROM {window})) */"
        )

    def queries(self) -> list[str]:
        pick = self.rng.choice
        key = pick(["k", "n", "p", "m", "odd + 0"])
        grouped = f"SELECT window_start, window_end, {key} AS g, {self.aggregates()} FROM"
        where = f"WHERE {pick(CONDITIONS)}"
        window = self.window("t", "ts")
        counts = (
            f"SELECT window_start, window_end, {key} AS g, count(*) AS c FROM {window} {{}}"
            " GROUP BY ALL"
        )
        both = f"WITH a AS ({counts.format('')}), b AS ({counts.format(where)})"
        order = f"{pick(['c', 'c DESC'])}, g {pick(['ASC', 'DESC NULLS FIRST'])}"
        along = f"OVER (PARTITION BY {key} ORDER BY ts, id)"
        return [
            f"{grouped} {self.window('t', 'ts')} {where} GROUP BY ALL",
            f"{grouped} SESSION(t, ts, {self.minutes(1, 2, 9)}) /* by {key} */ GROUP BY ALL",
            f"WITH u AS (SELECT * FROM t {where} UNION ALL SELECT * FROM t), v AS (SELECT * FROM u"
            f" WHERE {pick(CONDITIONS)}) {grouped} {self.window('v', 'ts')} GROUP BY ALL",
            f"{both} SELECT * FROM a QUALIFY row_number() OVER (PARTITION BY window_end"
            f" ORDER BY {order}) <= 2",
            f"{both} SELECT window_end, g, {pick(['rank', 'dense_rank'])}() OVER"
            " (PARTITION BY window_start ORDER BY c DESC) AS place FROM b",
            f"{both} SELECT a.window_end, b.window_start, a.g, a.c, b.c AS other FROM a"
            f" {pick(['', 'LEFT', 'RIGHT', 'FULL'])} JOIN b ON a.g = b.g AND a.window_start ="
            f" b.{pick(['window_start', 'window_end'])} {pick(['', 'AND a.c > b.c'])}"
            f" WHERE {pick(['true', 'a.g IS NOT NULL', 'b.c IS NULL', 'b.c = 1'])}",
            f"{both} SELECT window_start, sum(c) AS c, count(*) AS parts FROM"
            f" {self.window('b', pick(['window_start', 'window_end']))} GROUP BY ALL",
            f"{both} SELECT window_end, max(c) AS most FROM a GROUP BY ALL",
            f"SELECT id, name FROM t {pick(['', 'LEFT'])} JOIN names ON"
            f" {pick(['n = key', 'big = key AND name <> k', 'n < key', 'k = name'])} {where}",
            f"SELECT id, lag(k) {along} AS one, lag(big, 2, 0) {along} AS two,"
            f" last_value(m IGNORE NULLS) {along} AS known FROM t {where}",
            *self.overs(key, where),
            *self.live_tables(key, where),
            *self.time_joins(where),
            f"SELECT id, unnest([n, big]) AS a, unnest(string_split(k, 'a')) AS b FROM t {where}",
            f"SELECT window_end, part, sum(m) AS m FROM {window} {pick(['', 'LEFT'])} JOIN"
            " unnest(list_filter([n, big, id], lambda v: v > id % 9)) u(part) ON true GROUP BY ALL",
            self.filled(key, pick(["", where])),
            f"SELECT DISTINCT window_start, {key} AS g FROM {window} {where}",
            f"SELECT DISTINCT ts, {key} AS g FROM t {where}",
            f"{both} SELECT window_end, g, a.c, b.c AS other FROM a"
            f" {pick(['LEFT', 'RIGHT', 'FULL'])} JOIN b USING (g, window_end)",
            "SELECT id, n, label FROM (SELECT key AS n, coalesce(name, '?') AS label FROM names"
            f" WHERE {pick(['true', 'key > 0'])}) s {pick(['', 'RIGHT'])} JOIN t USING (n) {where}",
        ]

    def case(self) -> str:
        queries = self.queries()
        job = TABLES + "".join(f"INSERT INTO q{n} {sql};\n" for n, sql in enumerate(queries))
        names = [
            f"{self.rng.choice([*INTS, 'NULL'])}|{self.rng.choice([*TEXTS, 'NULL'])}"
            for _ in range(6)
        ]
        expressions = [self.expression(kind, 3) for kind in GRAMMAR for _ in range(4)]
        sections = [
            ["input t", *self.rows()],
            ["input names", *names],
            *([f"output q{n}"] for n in range(len(queries))),
            ["expressions t", *expressions],
        ]
        return "\n==== ".join([job, *("\n".join([*lines, ""]) for lines in sections)])


if __name__ == "__main__":
    directory, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    for seed in range(first, first + count):
        case = answers.rewrite(Generator(seed).case())
        (directory / f"seed-{seed}.case").write_text(case, encoding="utf-8")
