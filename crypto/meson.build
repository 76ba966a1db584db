crypto_deps = [base, libcrypto]
crypto = declare_dependency(
  link_with: static_library(
    'measfs-crypto',
    files(
      'block.c',
      'bytes.c',
      'header.c',
      'kdf.c',
      'keystore.c',
      'keystore_json.c',
      'secret.c',
    ),
    include_directories: root,
    dependencies: crypto_deps,
  ),
  include_directories: root,
  dependencies: crypto_deps,
)
