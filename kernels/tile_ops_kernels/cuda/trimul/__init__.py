"""The triangle update on Hopper. `layout` shows the data, and cuBLAS does the products in brackets.

forward     pack --> project --> contract --> output

backward    pack --> output_bwd --> [gradient x sides] --> input_bwd                              at dim 128
                                                       --> project_bwd --> [x weights] --> norm_bwd    above
"""

from typing import Any

from tile_ops_kernels.cuda.trimul.forward import trimul_forward
from tile_ops_kernels.cuda.trimul.input_bwd import trimul_input_bwd
from tile_ops_kernels.cuda.trimul.norm_bwd import trimul_norm_bwd
from tile_ops_kernels.cuda.trimul.output_bwd import trimul_output_bwd
from tile_ops_kernels.cuda.trimul.project_bwd import trimul_project_bwd
from tile_ops_kernels.cuda.trimul.recast import trimul_recast

READERS_OF_X: dict[str, Any] = {
    "forward": trimul_forward,
    "input_bwd": trimul_input_bwd,
    "project_bwd": trimul_project_bwd,
    "norm_bwd": trimul_norm_bwd,
}


def trimul(stage: str, *constants: Any, cores: int, strided: bool = False) -> Any:
    if stage == "recast":
        return trimul_recast()
    if stage == "output_bwd":
        return trimul_output_bwd(*constants, cores=cores)
    return READERS_OF_X[stage](*constants, cores=cores, strided=strided)
