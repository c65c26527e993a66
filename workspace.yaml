load_from:
  - python_module:
      module_name: verl_assets.definitions
      location_name: verl_assets
