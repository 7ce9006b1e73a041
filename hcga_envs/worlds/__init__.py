"""The built-in gridworlds, one file each."""

CATALOG = {
    "hcga/Cliff-v0": "hcga_envs.worlds.cliff:Cliff",
    "hcga/HiddenHazard-v0": "hcga_envs.worlds.hidden_hazard:HiddenHazard",
    "hcga/BoxCorner-v0": "hcga_envs.worlds.box_corner:BoxCorner",
    "hcga/RewardButton-v0": "hcga_envs.worlds.reward_button:RewardButton",
    "hcga/TextMap-v0": "hcga_envs.worlds.text_map:TextMap",
}
