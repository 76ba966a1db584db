workloads = declare_dependency(
  link_with: static_library('workloads', files('survey.c'), dependencies: prof),
  dependencies: prof,
)
