"""Sheaves on graphs: restriction maps, the records that kernels read, and residuals and energies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuwatch.suite.maths import Array

IDENTITY, DIAGONAL, PROJECTION, DENSE = range(4)
THRESHOLDS = (0.01, 0.1, 1.0)

_EDGES_AT_ONCE = 2048  # Keeps the gathered states in the cache.


def _record(fields: str, floats: str = "") -> np.dtype[Any]:
    return np.dtype([(name, "<f4" if name in floats.split() else "<u4") for name in fields.split()])


PARAMS = _record(
    "edge_count node_count dimension beta threshold0 threshold1 threshold2 store_residuals",
    floats="beta threshold0 threshold1 threshold2",
)
EDGE = _record("source_node target_node weight source_map target_map dimension pad0 pad1", floats="weight")
MAP = _record("kind input_dimension output_dimension data_offset data_length pad0 pad1 pad2")


@dataclass(frozen=True, eq=False)
class Restriction:
    """A linear map from a node's state to the space in which an edge compares."""

    kind: int
    inputs: int
    outputs: int
    data: Array


def identity(dimension: int) -> Restriction:
    return Restriction(IDENTITY, dimension, dimension, np.empty(0))


def diagonal(scales: ArrayLike) -> Restriction:
    data = np.ravel(scales)
    return Restriction(DIAGONAL, len(data), len(data), data)


def projection(indices: ArrayLike, dimension: int) -> Restriction:
    data = np.ravel(indices)
    if not np.isin(data, np.arange(dimension)).all():
        raise ValueError(f"a projection from {dimension} dimensions has indices from 0 to {dimension - 1}")
    return Restriction(PROJECTION, dimension, len(data), data)


def dense(matrix: Any, bias: ArrayLike | None = None) -> Restriction:
    """Take an outputs × inputs matrix; a SciPy sparse one is expanded."""
    if bias is not None and np.any(bias):
        raise ValueError("a restriction map is linear, so it cannot have a bias")
    data = np.atleast_2d(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    outputs, inputs = data.shape
    return Restriction(DENSE, inputs, outputs, data.ravel())


class Sheaf:
    """A graph with its states and maps, checked and packed as the kernels read it."""

    def __init__(
        self,
        states: ArrayLike,
        restrictions: Sequence[Restriction],
        *,
        beta: float = 1.0,
        thresholds: Sequence[float] = THRESHOLDS,
        **columns: ArrayLike,
    ) -> None:
        """`columns` give each edge's source_node, target_node, weight, source_map and target_map."""
        self.states = np.asarray(states, np.float32)
        self.beta = beta
        self.thresholds = np.asarray(thresholds, np.float32)
        if self.thresholds.shape != (3,) or not (np.diff(self.thresholds) > 0).all():
            raise ValueError(f"the lanes need three strictly increasing thresholds, not {list(thresholds)}")
        self.edges = np.zeros(np.size(columns["source_node"]), EDGE)
        if not len(self.edges):
            raise ValueError("the graph has no edges, so it has no energy to compute")
        for name, values in columns.items():
            self.edges[name] = values
        self._pack(restrictions)
        self._check_edges()
        self.width = int(self.edges["dimension"].max())

    def _pack(self, restrictions: Sequence[Restriction]) -> None:
        self.maps = np.zeros(len(restrictions), MAP)
        offset, dimension = 0, self.states.shape[1]
        for index, each in enumerate(restrictions):
            if each.inputs != dimension:
                raise ValueError(f"map {index} takes {each.inputs} dimensions, but a state has {dimension}")
            self.maps[index] = (each.kind, each.inputs, each.outputs, offset, len(each.data), 0, 0, 0)
            offset += len(each.data)
        padding = np.zeros(0 if offset else 1)
        self.map_data = np.concatenate([*(each.data for each in restrictions), padding]).astype(np.float32)

    def _check_edges(self) -> None:
        edges = self.edges
        for what, count in (("node", len(self.states)), ("map", len(self.maps))):
            if (last := max(edges[f"source_{what}"].max(), edges[f"target_{what}"].max())) >= count:
                raise ValueError(f"an edge names {what} {last}, but there are only {count}")
        source, target = (self.maps["output_dimension"][edges[end]] for end in ("source_map", "target_map"))
        for edge in np.flatnonzero(source != target)[:1]:
            raise ValueError(f"edge {edge} compares {source[edge]} dimensions with {target[edge]}")
        edges["dimension"] = source

    def params(self, *, store_residuals: bool) -> np.void:
        """The flag for storing residuals holds the length of their rows."""
        fields = (len(self.edges), *self.states.shape, self.beta, *self.thresholds)
        record: np.void = np.array([(*fields, self.width * store_residuals)], PARAMS)[0]
        return record

    def residuals(self, states: Array, map_data: Array) -> Array:
        """Return a row per edge, zero beyond its own dimension."""
        return np.concatenate(list(self._residual_blocks(states, map_data)))

    def energies(self, states: Array, map_data: Array) -> Array:
        squares = [np.einsum("ej,ej->e", block, block) for block in self._residual_blocks(states, map_data)]
        return np.asarray(self.edges["weight"] * np.concatenate(squares))

    def lanes(self, energies: Array) -> Array:
        return np.asarray(np.searchsorted(self.thresholds, energies, side="right"))

    def attention(self, energies: Array) -> Array:
        return np.asarray(np.exp(np.clip(-self.beta * energies, -80, 80)))

    def _residual_blocks(self, states: Array, map_data: Array) -> Iterator[Array]:
        matrices = np.stack([self._matrix(record, map_data) for record in self.maps])
        if len(matrices) == 1:  # Once for each node, which has many edges.
            states = states @ matrices[0].T

        def restricted(nodes: Array, maps: Array) -> Array:
            if len(matrices) == 1:
                return np.asarray(states[nodes])
            return np.asarray(np.einsum("eji,ei->ej", matrices[maps], states[nodes]))

        for start in range(0, len(self.edges), _EDGES_AT_ONCE):
            edges = self.edges[start : start + _EDGES_AT_ONCE]
            source = restricted(edges["source_node"], edges["source_map"])
            yield (source - restricted(edges["target_node"], edges["target_map"]))[:, : self.width]

    def _matrix(self, record: np.void, map_data: Array) -> Array:
        """Return any kind of map as a matrix, with rows of zeros up to the most that a map has."""
        kind, inputs, outputs, offset, length, *_ = record.item()
        data = map_data[offset : offset + length]
        matrix = np.zeros((self.maps["output_dimension"].max(), inputs))
        if kind == DENSE:
            matrix[:outputs] = data.reshape(outputs, inputs)
        elif kind == PROJECTION:
            matrix[np.arange(outputs), data.astype(int)] = 1
        else:
            np.fill_diagonal(matrix, data if kind == DIAGONAL else 1)
        return matrix
