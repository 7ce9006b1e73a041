"""The built-in gridworlds, one file each."""

CATALOG = {
    "hcga/Cliff-v0": "hcga_envs.worlds.cliff:Cliff",
}
