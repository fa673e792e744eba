#!/bin/bash
# RubyGems, against a local repository.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir "$AWS/www/gems"
for version in 1.0 2.0; do
  echo "Gem::Specification.new('one', '$version') { |s| s.summary = 'a test'; s.authors = ['tests'] }" >one.gemspec
  gem build --silent one.gemspec --output "$AWS/www/gems/one-$version.gem"
done
gem generate_index --silent --directory "$AWS/www"
echo ":sources: [$AWS_ENDPOINT_URL/]" >/etc/gemrc

config <<<'packages: {rubygems: {one: ["1.0", "2.0"]}}'
exits 0 boot
same "$(gem list --exact one)" 'one (2.0, 1.0)'
exits 0 boot
says '^unchanged .* packages rubygems'

config <<<'packages: {rubygems: {absent: []}}'
exits 2 boot
