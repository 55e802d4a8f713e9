"""The triangle update on Hopper. cuBLAS does the matrix products between these stages; `layout` shows the data.

forward     pack --> project --> (sides x sides) --> output
backward    output_bwd --> (gradient x sides) --> project_bwd --> (gradient x weights) --> norm_bwd
"""

from typing import Any

from tile_ops_kernels.cuda.trimul.norm_bwd import trimul_norm_bwd
from tile_ops_kernels.cuda.trimul.output import trimul_output
from tile_ops_kernels.cuda.trimul.output_bwd import trimul_output_bwd
from tile_ops_kernels.cuda.trimul.pack import trimul_pack
from tile_ops_kernels.cuda.trimul.project import trimul_project
from tile_ops_kernels.cuda.trimul.project_bwd import trimul_project_bwd


def trimul(stage: str, *constants: Any, cores: int, strided: bool = False) -> Any:
    if stage == "pack":
        return trimul_pack(*constants)
    if stage == "output_bwd":
        return trimul_output_bwd(*constants, cores=cores)
    readers_of_x: dict[str, Any] = {
        "project": trimul_project,
        "output": trimul_output,
        "project_bwd": trimul_project_bwd,
        "norm_bwd": trimul_norm_bwd,
    }
    return readers_of_x[stage](*constants, cores=cores, strided=strided)
