param name string
param location string
param tags object
param workspaceId string
param insightsId string
param inRegions bool
param emails string[]
param phones { countryCode: string, number: string }[]
param webhooks string[]
param refusalThreshold int

@description('Where the gateway logs. Empty leaves its alerts to another region.')
param gatewayInsightsId string

resource receivers 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: '${name}-alerts'
  location: 'global'
  tags: tags
  properties: {
    enabled: true
    groupShortName: take(name, 12)
    emailReceivers: [for (email, i) in emails: { name: 'email-${i}', emailAddress: email, useCommonAlertSchema: true }]
    smsReceivers: [for (phone, i) in phones: { name: 'sms-${i}', countryCode: phone.countryCode, phoneNumber: phone.number }]
    webhookReceivers: [for (url, i) in webhooks: { name: 'webhook-${i}', serviceUri: url, useCommonAlertSchema: true }]
  }
}

// The Functions host stores each JSON line that Weir logs as the message of a trace.
var degraded = {
  name: 'degraded'
  description: 'Weir cannot reach its store, and is limiting from local shares.'
  scope: insightsId
  severity: 1
  threshold: 0
  range: 'P1D'
  // Counts instances that degraded just now, or that have not recovered and still report metrics.
  query: '''
      union traces, customMetrics
      | extend msg = tostring(parse_json(message).msg)
      | summarize degraded = maxif(timestamp, msg == "store degraded"), recovered = maxif(timestamp, msg == "store recovered"), seen = max(timestamp) by cloud_RoleInstance
      | where degraded > ago(10m) or (degraded > coalesce(recovered, ago(2d)) and seen > ago(10m))
      | summarize total = count()
    '''
}

// An instance tells of each region's store apart, so one that recovers must not hide another that has not.
var regionDegraded = {
  name: 'degraded'
  description: 'Weir cannot reach the store of the region that this alert names.'
  scope: insightsId
  severity: 1
  threshold: 0
  range: 'P1D'
  dimensions: [{ name: 'region', operator: 'Include', values: ['*'] }]
  query: '''
    traces
    | extend entry = parse_json(message)
    | extend msg = tostring(entry.msg), region = tostring(entry.region)
    | where isnotempty(region)
    | summarize degraded = maxif(timestamp, msg == "store degraded"), recovered = maxif(timestamp, msg == "store recovered") by cloud_RoleInstance, region
    | join kind=inner (union traces, customMetrics | summarize seen = max(timestamp) by cloud_RoleInstance) on cloud_RoleInstance
    | where degraded > ago(10m) or (degraded > coalesce(recovered, ago(2d)) and seen > ago(10m))
    | summarize total = count() by region
  '''
}

var alerts = [
  inRegions ? regionDegraded : degraded
  {
    name: 'refusals'
    description: 'Weir refused more than ${refusalThreshold} requests in 5 minutes.'
    scope: insightsId
    severity: 2
    threshold: refusalThreshold
    range: 'PT5M'
    // Weir logs some refusals singly and sums up the rest.
    query: '''
      traces
      | extend entry = parse_json(message)
      | extend msg = tostring(entry.msg)
      | summarize total = countif(msg == "refused") + sumif(tolong(entry["count"]), msg == "refusals")
    '''
  }
  {
    name: 'access-denied'
    description: 'Weir turned away a caller whose key, token or role was wrong.'
    scope: insightsId
    severity: 2
    threshold: 0
    range: 'PT15M'
    // Any passer-by sends no key, and an open dashboard's token expires.
    query: '''
      traces
      | extend entry = parse_json(message)
      | extend msg = tostring(entry.msg), reason = tostring(entry.reason)
      | summarize total = countif(msg == "access denied" and reason !in ("missing", "expired_token"))
    '''
  }
  {
    name: 'cannot-run'
    description: 'Weir could not start, or crashed. The log names the cause.'
    scope: insightsId
    severity: 1
    threshold: 0
    range: 'PT15M'
    query: '''
      traces
      | extend msg = tostring(parse_json(message).msg)
      | summarize total = countif(msg == "cannot run" or message startswith "panic: " or message startswith "fatal error: ")
    '''
  }
  {
    name: 'store-full'
    description: 'The store has no room for new keys. The log names the rule.'
    scope: insightsId
    severity: 1
    threshold: 0
    range: 'PT15M'
    query: '''
      traces
      | extend msg = tostring(parse_json(message).msg)
      | summarize total = countif(msg == "store full")
    '''
  }
  {
    name: 'no-decision'
    description: 'The gateway got no decision from Weir, so the rules were not applied.'
    scope: gatewayInsightsId
    severity: 1
    threshold: 0
    range: 'PT15M'
    query: '''
      traces
      | summarize total = countif(message startswith "Weir gave no decision")
    '''
  }
  {
    name: 'log-cap'
    description: 'The log reached its daily cap. Until the cap resets or is raised, no other alert can fire.'
    scope: workspaceId
    severity: 1
    threshold: 0
    range: 'P1D'
    query: '''
      _LogOperation
      | summarize total = countif(Category =~ "Ingestion" and Detail contains "OverQuota")
    '''
  }
]

var regionAlerts = [
  {
    name: 'regions-differ'
    description: 'An instance lists other regions than the fleet has. The log says which.'
    scope: insightsId
    severity: 2
    threshold: 0
    range: 'P1D'
    // The lists differ for a while whenever a region is added.
    query: '''
      union traces, customMetrics
      | extend msg = tostring(parse_json(message).msg)
      | summarize differs = maxif(timestamp, msg == "the list of regions differs from the fleet's"), agrees = maxif(timestamp, msg == "the list of regions agrees with the fleet's"), seen = max(timestamp) by cloud_RoleInstance
      | summarize total = countif(differs < ago(15m) and differs > coalesce(agrees, ago(2d)) and seen > ago(10m))
    '''
  }
  {
    name: 'failover'
    description: 'A gateway got no decision in its own region, and asked another.'
    scope: gatewayInsightsId
    severity: 2
    threshold: 0
    range: 'PT15M'
    query: '''
      traces
      | summarize total = countif(message startswith "Weir answered from another region")
    '''
  }
]

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in filter(concat(alerts, inRegions ? regionAlerts : []), alert => !empty(alert.scope)): {
    name: '${name}-${alert.name}'
    location: location
    tags: tags
    properties: {
      description: alert.description
      enabled: true
      severity: alert.severity
      scopes: [alert.scope]
      evaluationFrequency: 'PT5M'
      windowSize: 'PT5M'
      overrideQueryTimeRange: alert.range
      autoMitigate: true
      // The tables of a new workspace appear only some time after it does.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: alert.query
            dimensions: alert.?dimensions
            metricMeasureColumn: 'total'
            timeAggregation: 'Maximum'
            operator: 'GreaterThan'
            threshold: alert.threshold
          }
        ]
      }
      actions: { actionGroups: [receivers.id] }
    }
  }
]
