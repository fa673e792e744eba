# packaging/pack defines tree, here, given_version and given_summary.
%global __os_install_post %{nil}
%global _build_id_links none
%global _buildhost cfn-boot
%global _binary_payload w9.gzdio

Name: cfn-boot
Version: %{given_version}
Release: 1
Summary: %{given_summary}
License: Unspecified
AutoReqProv: no

%description
%{given_summary}.

%install
cp -a %{tree}/usr %{buildroot}

%preun
[ "$1" = 0 ] || exit 0
%include %{here}/before-removal.sh

%files
%defattr(-,root,root,-)
/usr/bin/cfn-boot
/usr/lib/systemd/system/*
/usr/share/cfn-boot
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/man/man1/*
