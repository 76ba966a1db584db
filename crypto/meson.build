ipsec_mb = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h', required: get_option('ipsec_mb'))
crypto_deps = [base, libcrypto, ipsec_mb]
crypto = declare_dependency(
  link_with: static_library(
    'measfs-crypto',
    files(
      'block.c',
      'bytes.c',
      'header.c',
      ipsec_mb.found() ? 'ipsec_mb.c' : 'ipsec_mb_absent.c',
      'kdf.c',
      'keyring.c',
      'keystore.c',
      'keystore_json.c',
      'libcrypto.c',
      'nonce.c',
      'registers.c',
      'secret.c',
      'siv.c',
    ),
    include_directories: root,
    dependencies: crypto_deps,
  ),
  include_directories: root,
  dependencies: crypto_deps,
)
