"""Gymnasium's planar MuJoCo robots, with physics drawn from μ. They need the `mujoco` extra."""

CATALOG = {
    f"hcga/{robot}-v0": f"hcga_envs.built_in.locomotion.robots:{robot}"
    for robot in ("Hopper", "Walker2d", "HalfCheetah")
}
