"""A graph as one SELECT. SQLGlot writes users' names and texts, and the types, for each dialect."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from discrim.errors import DataError, Keyword, Unsupported, require
from discrim.exporting.lowering import LevelCodes, ModelGraph
from discrim.exporting.rewriting import (
    expand_log1p_and_expm1,
    expand_softmax,
    rewritten,
    simplified,
)
from discrim.exporting.sql_expressions import Scalar, Stages, number, scalar_outputs, sum_of
from discrim.util.text import quoted

sqlglot = require("sqlglot", "export")
exp = sqlglot.exp

#: Cells beyond this size get no answer, as infinity and NaN do, so that no square overflows.
_LARGEST_CELL = "1e50"
_WHITESPACE = "' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160)"


class SqlDialect(NamedTuple):
    """What differs between databases, beyond their spelling."""

    #: How the query gives the table's columns, which it cannot name, without its working columns:
    #: by `* EXCEPT`, by a lateral join, or by a scalar subquery for each result.
    layout: Literal["except", "lateral", "subqueries"]
    #: What keeps the planner from pasting a stage's expressions into each place that uses them.
    fence: str = ""
    greatest: str = "GREATEST"
    #: Whether "a" and "A" can be two columns.
    is_case_sensitive: bool = False
    #: Whether a numeric column can hold text, which a cast would read as 0.
    is_untyped: bool = False


DIALECTS = {
    "duckdb": SqlDialect("except"),
    "postgres": SqlDialect("lateral", " OFFSET 0", is_case_sensitive=True),
    "sqlite": SqlDialect("subqueries", " LIMIT -1 OFFSET 0", "MAX", is_untyped=True),
    "bigquery": SqlDialect("except"),
    "databricks": SqlDialect("except"),
    "snowflake": SqlDialect("except", is_case_sensitive=True),
}


def print_sql(graph: ModelGraph, table: str = "data", dialect: str = "duckdb") -> str:
    """The query. It gives the table's columns, `predicted`, `probability` and any `rejected`."""
    dialect = "postgres" if dialect == "postgresql" else dialect
    if dialect not in DIALECTS:
        raise DataError(
            Keyword("dialect"), f" must be one of {', '.join(DIALECTS)}; got {dialect!r}."
        )
    query = _Query(graph, dialect)
    results = query.results()
    query.check_names(list(results))
    source = f"{query.table(table)} AS source"
    layouts = {"except": query.by_except, "lateral": query.by_join, "subqueries": query.by_subquery}
    comments = [f"-- {line}" for line in graph.description]
    comments.append("-- The results are NULL if a value that the model needs is NULL or infinite.")
    return "\n".join([*comments, *layouts[query.traits.layout](results, source)]) + "\n"


class _Query:
    """The parts of the query, for one graph in one dialect."""

    def __init__(self, graph: ModelGraph, dialect: str) -> None:
        self.graph, self.dialect, self.traits = graph, dialect, DIALECTS[dialect]
        self.prefix = "discrim_"
        while any(name.lower().startswith(self.prefix) for name in graph.inputs.names):
            self.prefix += "_"

    def sql(self, expression: Any) -> str:
        text: str = expression.sql(self.dialect)
        if "\0" in text:
            raise Unsupported(f"SQL cannot hold the null character of {quoted(text)}. Rename it.")
        return text

    def check_names(self, results: list[str]) -> None:
        """Refuse features that the database would confuse with each other, or with a result."""
        seen = {name: name for name in results}
        for name in self.graph.inputs.names:
            key = name if self.traits.is_case_sensitive else name.lower()
            if key in seen:
                raise Unsupported(
                    f"In {self.dialect}, the feature {quoted(name)} has the same name as the "
                    f"query's column {quoted(seen[key])}. Rename it, and fit again."
                )
            seen[key] = name

    def table(self, name: str) -> str:
        """The name is read as SQL reads it, so it may have a schema, and quotes."""
        with suppress(sqlglot.errors.SqlglotError):
            table = sqlglot.parse_one(name, self.dialect, into=exp.Table)
            parts = table.parts if isinstance(table, exp.Table) and not table.alias else []
            if parts and all(isinstance(part, exp.Identifier) for part in parts):
                return ".".join(self.sql(exp.Identifier(**part.args)) for part in parts)
        # What is not the name of a table in SQL is taken literally.
        return self.sql(exp.to_identifier(name, quoted=True))

    def results(self) -> dict[str, Scalar]:
        row, checks = self._row()
        outputs = {name: node for name, node in self.graph.outputs.items() if name != "scores"}
        expanded = simplified(rewritten(outputs, expand_softmax, expand_log1p_and_expm1))
        values = scalar_outputs(expanded, row, self.traits.greatest)
        index = Scalar("CASE WHEN {} = 0 THEN {} END", (checks, values["index"][0]), "class")

        def by_class(choices: Sequence[Scalar]) -> Scalar:
            cases = " ".join(f"WHEN {k} THEN {{}}" for k in range(len(choices)))
            return Scalar(f"CASE {{}} {cases} END", (index, *choices))

        labels = [Scalar(self.sql(exp.convert(label))) for label in self.graph.classes]
        results = {"predicted": by_class(labels)}
        has_probabilities = "probabilities" in values
        chosen = (
            by_class(values["probabilities"].tolist()) if has_probabilities else number(math.nan)
        )
        double = self.sql(exp.DataType.build("double"))
        results["probability"] = Scalar(f"CAST({{}} AS {double})", (chosen,))
        if "rejected" in values:
            operands = index, values["rejected"][0]
            results["rejected"] = Scalar("CASE WHEN {} >= 0 THEN {} > 0 END", operands)
        return results

    def _row(self) -> tuple[list[Scalar], Scalar]:
        """The features, and how many cells are neither NULL nor a usable number."""
        row, faults, level_codes = [], [], self.graph.level_codes
        for j, name in enumerate(self.graph.inputs.names):
            column = exp.column(exp.to_identifier(name, quoted=True), "source")
            if j in level_codes:
                row.append(Scalar(self._code(column, level_codes[j]), name="x", reads_table=True))
                continue
            cell, value = self.sql(column), self.sql(exp.cast(column, "double"))
            usable = f"ABS({value}) < {_LARGEST_CELL}"
            if self.traits.is_untyped:
                usable += f" AND {value} = {cell}"
            row.append(Scalar(f"CASE WHEN {usable} THEN {value} END", name="x", reads_table=True))
            faults.append(Scalar(f"CASE WHEN {cell} IS NULL OR {usable} THEN 0 ELSE 1 END"))
        return row, replace(sum_of(faults or [Scalar("0")], "bad_cells"), reads_table=True)

    def _code(self, column: Any, codes: LevelCodes) -> str:
        template = sqlglot.parse_one(f"COALESCE(TRIM(CAST(:cell AS TEXT), {_WHITESPACE}), '')")
        # A floating-point column spells the level 3 as 3.0.
        floats = {f"{t}.0": code for t, code in codes.known.items() if t.lstrip("-").isdecimal()}
        cases = " ".join(
            f"WHEN {self.sql(exp.Literal.string(text))} THEN {code}"
            for text, code in (codes.known | floats | codes.known).items()
        )
        text = self.sql(exp.replace_placeholders(template, cell=column))
        return f"CASE {text} {cases} ELSE {codes.default} END"

    def _stages(self, stages: Stages, source: str | None) -> tuple[list[str], str]:
        """The WITH clause, and the name of its last stage. The first reads the source, if given."""
        lines: list[str] = []
        for position, columns in enumerate(stages.stages, 1):
            items = [f"{text} AS {name}" for name, text in columns.items()]
            name = f"{self.prefix}stage_{position}"
            lines += [f"{'WITH' if position == 1 else ','} {name} AS (SELECT"]
            lines += _listed(["*", *items] if source else items)
            lines += [(f"FROM {source}" if source else "") + self.traits.fence + ")"]
            source = name
        return lines, str(source)

    def by_except(self, results: dict[str, Scalar], source: str) -> list[str]:
        stages = Stages(list(results.values()), self.prefix)
        lines, last = self._stages(stages, source)
        working = [exp.column(name) for columns in stages.stages for name in columns]
        star = self.sql(exp.Star(except_=working))
        return [*lines, "SELECT", *_listed([star, *_aliased(stages, results)]), f"FROM {last}"]

    def by_join(self, results: dict[str, Scalar], source: str) -> list[str]:
        stages = Stages(list(results.values()), self.prefix)
        lines, last = self._stages(stages, None)
        lines += ["SELECT", *_listed(_aliased(stages, results)), f"FROM {last}"]
        return [
            f"SELECT source.*, result.* FROM {source} CROSS JOIN LATERAL (",
            *lines,
            ") AS result",
        ]

    def by_subquery(self, results: dict[str, Scalar], source: str) -> list[str]:
        lines = ["SELECT source.*"]
        for name, result in results.items():
            stages = Stages([result], self.prefix)
            clause, last = self._stages(stages, None)
            select = f"SELECT {stages.results[0]}" + (f" FROM {last}" if clause else "")
            lines += [", (", *clause, select, f") AS {name}"]
        return [*lines, f"FROM {source}"]


def _aliased(stages: Stages, results: dict[str, Scalar]) -> list[str]:
    return [f"{text} AS {name}" for name, text in zip(results, stages.results, strict=True)]


def _listed(items: list[str]) -> list[str]:
    return [f"    {item}," for item in items[:-1]] + [f"    {items[-1]}"]
