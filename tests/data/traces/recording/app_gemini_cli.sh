#!/bin/sh
# npm install @google/gemini-cli. The argument is its executable.
mkdir .gemini
echo "You are a ferry assistant." > .gemini/system.md
cat > .gemini/settings.json <<END
{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "tools": {"core": ["read_file"], "useRipgrep": false},
  "telemetry": {"enabled": true, "traces": true, "target": "local", "otlpProtocol": "http", "otlpEndpoint": "$LOOPBACK_URL"}
}
END
export GOOGLE_GEMINI_BASE_URL="$LOOPBACK_URL" GEMINI_API_KEY=dummy GEMINI_SYSTEM_MD=1 GEMINI_CLI_TRUST_WORKSPACE=true
exec "$1" -p "Check the weather in Port Vessary and book two seats to Orlune."
