"""Find one scene's bands in another."""

from collections.abc import Sequence

from svmap.errors import InputError, counted, listing
from svmap.raster.bands import Bands
from svmap.raster.names import date_of, differ, role_of


def match_bands(ours: Bands, used: Sequence[str], theirs: Bands, scene: str) -> list[int]:
    """Find our bands `used` among theirs: by name if both have names, else by position."""
    is_numbered = ours.names == theirs.numbered != theirs.names  # We ignored their few names.
    is_named = ours.named and theirs.named and not is_numbered
    positions = (_by_name if is_named else _by_position)(ours, used, theirs, scene)
    if ours.bad is not None and theirs.bad:
        found = zip(used, (theirs.names[at] for at in positions), strict=True)
        if bad := [name for name, own in found if own in theirs.bad and name not in ours.bad]:
            raise InputError(
                f"The header of scene '{scene}' marks the band {listing(bad)} as bad. "
                "Train without it, by `features.exclude`."
            )
    return positions


def _by_name(ours: Bands, used: Sequence[str], theirs: Bands, scene: str) -> list[int]:
    places = {n.casefold(): at for at, n in enumerate(theirs.names) if n not in theirs.nameless}
    found = {n: places.get(n.casefold()) if n not in ours.nameless else None for n in ours.names}
    if (ours.nameless or theirs.nameless) and len(ours.names) == len(theirs.names):
        # The bands that are left over on both sides pair off in order.
        left = [name for name, at in found.items() if at is None]
        free = [at for at in range(len(theirs.names)) if at not in found.values()]
        pairs = zip(left, free, strict=False)
        found |= {n: at for n, at in pairs if not differ(role_of(n), role_of(theirs.names[at]))}
    if missing := [name for name in used if found[name] is None]:
        raise InputError(
            f"Scene '{scene}' lacks the band {listing(missing)}; it has {listing(theirs.names)}. "
            + (theirs.trouble or "If they are only named differently, set `band_names`.")
        )
    positions = [place for name in used if (place := found[name]) is not None]
    return _by_role(ours, used, theirs, positions, scene) if theirs.roles else positions


def _by_role(
    ours: Bands, used: Sequence[str], theirs: Bands, positions: list[int], scene: str
) -> list[int]:
    """Correct the `positions` of bands whose files are described as something else."""
    roles = dict(zip(ours.names, ours.roles, strict=False))
    wanted = [roles.get(name, "") for name in used]
    kept = [
        at for at, role in zip(positions, wanted, strict=True) if not differ(role, theirs.roles[at])
    ]
    for row, (name, role) in enumerate(zip(used, wanted, strict=True)):
        if differ(role, other := theirs.roles[positions[row]]):  # Sensors number bands differently.
            alike = [
                at
                for at, own in enumerate(theirs.names)
                if theirs.roles[at] == role and at not in kept and date_of(own) == date_of(name)
            ]
            if len(alike) != 1:
                raise InputError(
                    f"In scene '{scene}', the file of band {name} is described as {other}, and "
                    f"the model's {name} is {role}. In the `stack`, give that name to the {role} "
                    "file. If the description is wrong, set `band_names`."
                )
            positions[row] = alike[0]
            kept.append(alike[0])
    return positions


def _by_position(ours: Bands, used: Sequence[str], theirs: Bands, scene: str) -> list[int]:
    if len(ours.names) == len(theirs.names):
        return [ours.names.index(name) for name in used]
    usual = [ours.names[at] for at in ours.usual]
    if len(usual) == len(theirs.usual) and set(used) <= set(usual):
        return [theirs.usual[usual.index(name)] for name in used]  # A mask band may be extra.
    advice = "Without names on both they cannot be matched; set `band_names`."
    if len(theirs.names) == 1:
        advice = "If it is one of a scene's band files, join them in a `stack`."
    raise InputError(
        f"Scene '{scene}' has {counted(len(theirs.names), 'band')} where "
        f"{len(ours.names)} are expected ({listing(ours.names)}). {advice}"
    )
