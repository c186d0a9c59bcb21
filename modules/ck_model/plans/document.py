"""A plan as JSON. Unlike plan.txt, it keeps the tensors' shapes and each parameter's role."""

from typing import Any

from ck_model.plans.plan import Operation, Parameter, Plan, Program
from ck_model.plans.views import Tensor, View


def plan_to_json(plan: Plan) -> dict[str, Any]:
    """Tensors are listed once, and then known by their position. Initial values are left out."""
    numbers = {tensor: number for number, tensor in enumerate(plan.tensors)}

    def plain(item: object) -> Any:
        if isinstance(item, Tensor):
            return numbers.setdefault(item, len(numbers))
        if isinstance(item, Plan | Operation | Parameter | View):
            return {name: plain(value) for name, value in vars(item).items() if name != "values"}
        return [*map(plain, item)] if isinstance(item, tuple) else item

    return {**plain(plan), "tensors": [vars(tensor) for tensor in numbers]}


def plan_from_json(document: dict[str, Any]) -> Plan:
    if "tensors" not in document:
        return _from_version1(document)
    tensors = [Tensor(**_frozen(item)) for item in document["tensors"]]

    def with_tensor(item: dict[str, Any]) -> dict[str, Any]:
        return _frozen(item) | {"tensor": tensors[item["tensor"]]}

    def operation(item: dict[str, Any]) -> Operation:
        fields = _frozen(item)
        for side in "reads", "writes":
            fields[side] = tuple(View(**with_tensor(view)) for view in item[side])
        fields["program"] = Program(*fields["program"])
        return Operation(**fields)

    fields = _frozen({name: value for name, value in document.items() if name != "tensors"})
    fields |= {name: tensors[fields[name]] for name in ("labels", "loss")}
    fields["parameters"] = tuple(Parameter(**with_tensor(item)) for item in fields["parameters"])
    for name in "inputs", "outputs", "state":
        fields[name] = tuple(tensors[number] for number in fields[name])
    for name in "operations", "predictions":
        fields[name] = tuple(map(operation, fields[name]))
    return Plan(**fields)


def _from_version1(document: dict[str, Any]) -> Plan:
    """Its operations keep their kinds, which only the C runtime rewrites as primitives."""

    def tensor(item: dict[str, Any]) -> Tensor:
        return Tensor(**_frozen(item))

    def operation(item: dict[str, Any]) -> Operation:
        reads, writes = (tuple(View.of(tensor(t)) for t in item[s]) for s in ("inputs", "outputs"))
        kept = {
            name: item[name] for name in ("node", "phase", "kind", "attributes", "device", "part")
        }
        return Operation(reads=reads, writes=writes, **_frozen(kept))

    parameters = document["parameters"]
    return Plan(
        (tensor(document["input"]),),
        (tensor(document["scores"]),),
        tuple(Parameter(tensor(p["tensor"]), p["initial_bound"], p["role"]) for p in parameters),
        tuple(map(operation, document["operations"])),
        labels=tensor(document["labels"]),
        loss=tensor(document["loss"]),
        vocabulary=document["vocabulary"],
    )


def _frozen(item: dict[str, Any]) -> dict[str, Any]:
    def freeze(value: object) -> object:
        return tuple(map(freeze, value)) if isinstance(value, list) else value

    return {name: freeze(value) for name, value in item.items()}
