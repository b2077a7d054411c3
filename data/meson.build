datadir = get_option('datadir')

configure_file(
  input: 'berth-cowork.service.in',
  output: 'berth-cowork.service',
  configuration: {'BERTH': prefix / get_option('bindir') / 'berth'},
  install_dir: 'lib/systemd/user',
)

install_data('completion.bash', rename: 'berth', install_dir: datadir / 'bash-completion/completions')
install_data('completion.zsh', rename: '_berth', install_dir: datadir / 'zsh/site-functions')
install_data('completion.fish', rename: 'berth.fish', install_dir: datadir / 'fish/vendor_completions.d')

install_data('../images/build-debian', '../images/build-kernel', install_dir: helper_folder, install_mode: 'rwxr-xr-x')
install_data('../images/kernel.config', install_dir: helper_folder)

install_man('../docs/man/berth.conf.5', '../docs/man/berth-cowork-helper.1')
if meson.can_run_host_binaries()
  manual_page = custom_target(
    output: 'berth.1',
    command: [berth, '--manual-page'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
install_subdir('../docs', strip_directory: true, exclude_directories: 'man', exclude_files: 'examples/.clang-tidy', install_dir: manual_folder)
