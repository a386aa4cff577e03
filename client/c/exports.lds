{
  global: muster_*;
  local: *;
};
