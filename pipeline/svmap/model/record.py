"""What a model remembers of how it was made, so that a report on it needs nothing else."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class GridCell(Record):
    params: dict[str, float]
    score: float
    converged: bool


class Validation(Record):
    split: str
    folds: int
    accuracy: float
    pixel_split_accuracy: float
    confusion: list[list[int]]  # rows are predicted classes, columns the labels'


class Tuning(Record):
    params: dict[str, float]
    grid: list[GridCell]
    validation: Validation
    notes: list[str]

    def as_csv(self) -> str:
        lines = [[*self.params, "score", "converged"]]
        for cell in self.grid:
            numbers = [*(cell.params[name] for name in self.params), cell.score]
            lines.append([*map(repr, numbers), str(cell.converged).lower()])
        return "".join(",".join(line) + "\n" for line in lines)


class Training(Record):
    pixels: list[int]  # of each class
    regions: list[int]
    tuning: Tuning
    notes: list[str]
