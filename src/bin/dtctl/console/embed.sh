#!/bin/sh
#
# embed.sh FILE...
#	Print C that holds these files, so that dtctl needs none beside it.

set -eu

echo '#include "postgres_fe.h"'
echo '#include "bin/dtctl/console/console.h"'
echo 'const ConsoleAsset console_assets[] = {'
for file in "$@"; do
	echo "{\"${file##*/}\", \"\""
	od -A n -v -t o1 "$file" | sed -e 's/  */\\/g' -e 's/\\$//' -e 's/.*/"&"/'
	echo '},'
done
echo '{NULL}};'
