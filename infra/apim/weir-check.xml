<!-- Inbound: asks Weir whether this call may go now, and answers the caller if it may not. See docs/guides/apim.md. -->
<fragment>
  <set-variable name="weir.wait" value='@(context.Variables.ContainsKey("weir.max_wait_ms") ? Convert.ToInt32(context.Variables["weir.max_wait_ms"]) : 1000)' />
  <set-variable name="weir.outage_calls" value='@{
    var calls = context.Variables.ContainsKey("weir.outage_calls") ? Convert.ToInt32(context.Variables["weir.outage_calls"]) : 100;
    return calls >= 1 ? calls : throw new Exception("weir.outage_calls must be 1 or more");
  }' />
  <set-variable name="weir.outage_seconds" value='@{
    var seconds = context.Variables.ContainsKey("weir.outage_seconds") ? Convert.ToInt32(context.Variables["weir.outage_seconds"]) : 10;
    return seconds >= 1 &amp;&amp; 300 >= seconds ? seconds : throw new Exception("weir.outage_seconds must be 1 to 300");
  }' />

  <set-variable name="weir.credential" value="{{weir-api-key}}" />
  <choose>
    <when condition='@(context.Variables.ContainsKey("weir.audience"))'>
      <!-- Getting a token may write it into the backend's request, so the caller's header is put back. -->
      <set-variable name="weir.caller" value='@(context.Request.Headers.GetValueOrDefault("Authorization", ""))' />
      <authentication-managed-identity resource='@((string)context.Variables["weir.audience"])' output-token-variable-name="weir.token" ignore-error="true" />
      <set-header name="Authorization" exists-action="delete" />
      <choose>
        <when condition='@((string)context.Variables["weir.caller"] != "")'>
          <set-header name="Authorization">
            <value>@((string)context.Variables["weir.caller"])</value>
          </set-header>
        </when>
      </choose>
      <set-variable name="weir.credential" value='@("Bearer " + (context.Variables.GetValueOrDefault("weir.token", "none") ?? "none"))' />
    </when>
  </choose>

  <!-- weir-url is one address, or REGION=ADDRESS for each region. This keeps that of the gateway's region, and the next. -->
  <set-variable name="weir.urls" value='@{
    var all = "{{weir-url}}".Replace(" ", "").Split(",".ToCharArray()).Where(url => url != "");
    var own = (context.Deployment.Region + "=").Replace(" ", "").ToLower();
    return string.Join(" ", all.SkipWhile(url => !url.ToLower().StartsWith(own)).Concat(all).Distinct().Take(2)
      .Select(url => Regex.Replace(url, "^[^:]*=|/$", "")));
  }' />
  <set-variable name="weir.own" value='@((string)context.Variables["weir.urls"])' />

  <!-- A check that timed out may have been charged, so only one more region is asked. -->
  <retry count="1" interval="1" first-fast-retry="true"
         condition='@((string)context.Variables["weir.outcome"] == "unavailable" &amp;&amp; ((string)context.Variables["weir.urls"]).Contains(" "))'>
    <!-- The timeout is at least a second longer than any wait in a queue, so a full queue cannot cause one. -->
    <send-request mode="new" response-variable-name="weir.reply" ignore-error="true"
                  timeout='@(((int)context.Variables["weir.wait"] + 999) / 1000 + 1)'>
      <set-url>@(((string)context.Variables["weir.urls"]).Split(' ')[0] + "/v1/check")</set-url>
      <set-method>POST</set-method>
      <set-header name='@(context.Variables.ContainsKey("weir.audience") ? "Authorization" : "X-Weir-Key")'>
        <value>@((string)context.Variables["weir.credential"])</value>
      </set-header>
      <set-header name="X-Request-Id">
        <value>@(context.RequestId.ToString())</value>
      </set-header>
      <set-header name="traceparent">
        <value>@{
          var trace = context.Request.Headers.GetValueOrDefault("traceparent", "");
          return Regex.IsMatch(trace, @"^[0-9a-f-]{55}\z") ? trace : "none";
        }</value>
      </set-header>
      <set-header name="Content-Type">
        <value>application/json; charset=utf-8</value>
      </set-header>
      <set-body>@{
        var variables = context.Variables;
        var attributes = new JObject();
        attributes["client"] = context.Subscription?.Id ?? context.Request.IpAddress;
        attributes["ip"] = context.Request.IpAddress;
        attributes["method"] = context.Request.Method;
        attributes["host"] = context.Request.OriginalUrl.Host;
        attributes["path"] = context.Request.OriginalUrl.Path;
        attributes["api"] = Regex.Replace(context.Api?.Id ?? "", ";rev=.*", "");
        attributes["operation"] = context.Operation?.Id;
        attributes["product"] = context.Product?.Id;
        attributes["subscription"] = context.Subscription?.Id;
        attributes["user"] = context.User?.Id;
        attributes["region"] = context.Deployment.Region;

        /* Those in weir.attributes win. They are joined as text: parsing rewrites values that look like dates. */
        var own = variables.GetValueOrDefault("weir.attributes", "{}").Trim();
        var names = JObject.Parse(own).Properties().Select(property => property.Name.ToLowerInvariant()).ToList();
        var members = attributes.Properties().Where(property => !names.Contains(property.Name))
          .Select(property => property.ToString(Newtonsoft.Json.Formatting.None)).ToList();
        if (names.Count != 0) { members.Add(own.Substring(1, own.Length - 2)); }

        var check = new JObject();
        check["attributes"] = new JRaw("{" + string.Join(",", members) + "}");
        check["max_wait_ms"] = (int)variables["weir.wait"];
        if (variables.ContainsKey("weir.cost")) { check["cost"] = Convert.ToDouble(variables["weir.cost"]); }
        if (variables.ContainsKey("weir.costs")) { check["costs"] = JObject.Parse((string)variables["weir.costs"]); }
        if (variables.ContainsKey("weir.priority")) { check["priority"] = (string)variables["weir.priority"]; }
        if (variables.ContainsKey("weir.ticket")) { check["ticket"] = Convert.ToBoolean(variables["weir.ticket"]); }
        return check.ToString(Newtonsoft.Json.Formatting.None);
      }</set-body>
    </send-request>

    <!-- Only X-Weir-Decision proves a decision: the Functions host can answer 429 by itself. -->
    <set-variable name="weir.outcome" value='@{
      var reply = context.Variables.ContainsKey("weir.reply") ? (IResponse)context.Variables["weir.reply"] : null;
      if (reply == null) { return "unavailable"; }
      var decision = reply.Headers.GetValueOrDefault("X-Weir-Decision", "");
      if (decision != "") { return decision == "allow" ? "allow" : "refuse"; }
      var status = reply.StatusCode;
      return status >= 500 || new[] { 401, 403, 404, 429 }.Contains(status) ? "unavailable" : "rejected";
    }' />
    <choose>
      <when condition='@((string)context.Variables["weir.outcome"] == "unavailable")'>
        <set-variable name="weir.urls" value='@(Regex.Replace((string)context.Variables["weir.urls"], "(.+) (.+)", "$2 $1"))' />
      </when>
    </choose>
  </retry>

  <choose>
    <!-- For an alert. One call in 16, so that a long outage does not fill the log. -->
    <when condition='@((string)context.Variables["weir.own"] != (string)context.Variables["weir.urls"] &amp;&amp; context.RequestId.ToString().StartsWith("0"))'>
      <trace source="weir" severity="error">
        <message>Weir answered from another region.</message>
      </trace>
    </when>
  </choose>

  <choose>
    <when condition='@((string)context.Variables["weir.outcome"] == "allow")'>
      <set-variable name="weir.admitted" value="@(context.Elapsed)" />
      <!-- From the body, since a very long ticket is left out of the headers. -->
      <set-variable name="weir.issued" value='@((string)((IResponse)context.Variables["weir.reply"]).Body.As&lt;JObject>()["ticket"] ?? "")' />
    </when>

    <when condition='@((string)context.Variables["weir.outcome"] == "refuse")'>
      <choose>
        <when condition='@(((IResponse)context.Variables["weir.reply"]).StatusCode == 429 ? context.Variables.GetValueOrDefault("weir.fallback", "") != "" : false)'>
          <return-response>
            <set-status code="200" reason="OK" />
            <set-header name="Content-Type">
              <value>application/json</value>
            </set-header>
            <set-header name="X-Weir-Decision">
              <value>refuse</value>
            </set-header>
            <set-body>@((string)context.Variables["weir.fallback"])</set-body>
          </return-response>
        </when>
      </choose>
      <set-variable name="weir.refusal" value='@(((IResponse)context.Variables["weir.reply"]).Body.As&lt;string>(preserveContent: true))' />
      <set-variable name="weir.status" value='@((int?)JObject.Parse((string)context.Variables["weir.refusal"]).SelectToken("response.status") ?? ((IResponse)context.Variables["weir.reply"]).StatusCode)' />
      <!-- Starting from the reply keeps its Retry-After and limit headers. A rule's own response goes over it. -->
      <return-response response-variable-name="weir.reply">
        <set-status code='@((int)context.Variables["weir.status"])' reason='@((int)context.Variables["weir.status"] == 429 ? "Too Many Requests" : "Refused")' />
        <set-header name="Content-Type">
          <value>@((string)JObject.Parse((string)context.Variables["weir.refusal"]).SelectToken("response.content_type") ?? "application/json")</value>
        </set-header>
        <!-- The backend is not there to let a browser read this. With *, a page that sent cookies still cannot. -->
        <set-header name="Access-Control-Allow-Origin"><value>*</value></set-header>
        <set-header name="Access-Control-Expose-Headers"><value>*</value></set-header>
        <set-body>@{
          var refusal = JObject.Parse((string)context.Variables["weir.refusal"]);
          var body = (string)refusal.SelectToken("response.body");
          if (body != null) { return body; }
          refusal["code"] = (int)context.Variables["weir.status"];
          refusal["message"] = refusal.SelectToken("response.message") ?? refusal["message"];
          refusal.Remove("response");
          refusal.Remove("for_slot");
          /* It names shadow rules. */
          refusal.Remove("limits");
          return refusal.ToString(Newtonsoft.Json.Formatting.None);
        }</set-body>
      </return-response>
    </when>

    <!-- Never fail open here: a caller could have made the check malformed or too large on purpose. -->
    <when condition='@((string)context.Variables["weir.outcome"] == "rejected")'>
      <!-- Not an error, or callers could fill the log with it. -->
      <trace source="weir" severity="information">
        <message>@("Weir rejected the check: " + ((IResponse)context.Variables["weir.reply"]).Body.As&lt;string>())</message>
      </trace>
      <set-variable name="weir.status" value='@{
        var status = ((IResponse)context.Variables["weir.reply"]).StatusCode;
        return status == 400 || status == 413 ? status : 502;
      }' />
      <choose>
        <when condition='@((int)context.Variables["weir.status"] == 502)'>
          <trace source="weir" severity="error">
            <message>Weir gave no decision: weir-url does not lead to it.</message>
          </trace>
        </when>
      </choose>
      <return-response>
        <set-status code='@((int)context.Variables["weir.status"])' reason="Refused" />
        <set-header name="Content-Type">
          <value>application/json</value>
        </set-header>
        <set-body>@("{\"code\":" + (int)context.Variables["weir.status"] + ",\"message\":\"The request could not be checked against its limits.\"}")</set-body>
      </return-response>
    </when>

    <otherwise>
      <set-variable name="weir.status" value='@(context.Variables.ContainsKey("weir.reply") ? ((IResponse)context.Variables["weir.reply"])?.StatusCode ?? 0 : 0)' />
      <set-variable name="weir.open" value='@(context.Variables.GetValueOrDefault("weir.fail", "open").ToLowerInvariant() == "open")' />
      <!-- The outage limit, which Bicep leaves out on the Consumption tier. -->
      <choose>
        <when condition='@((bool)context.Variables["weir.open"])'>
          <!-- The numbers are in the key: the v2 tiers need all uses of a key to agree on them. -->
          <set-variable name="weir.counter" value='@{
            var variables = context.Variables;
            var own = JObject.Parse(variables.GetValueOrDefault("weir.attributes", "{}"));
            var key = new[] {
              variables.GetValueOrDefault("weir.outage_key", ""), own.GetValue("client", StringComparison.OrdinalIgnoreCase)?.ToString(),
              context.Subscription?.Id, own.GetValue("ip", StringComparison.OrdinalIgnoreCase)?.ToString(), context.Request.IpAddress
            }.First(text => !string.IsNullOrEmpty(text));
            /* An IPv6 client has a whole /64. */
            if (key.Contains(":") &amp;&amp; !key.Contains(".") &amp;&amp; System.Net.IPAddress.TryParse(key, out var address)) {
              key = BitConverter.ToString(address.GetAddressBytes(), 0, 8);
            }
            return "weir/" + variables["weir.outage_calls"] + "/" + variables["weir.outage_seconds"] + "/" + key;
          }' />
          <!-- On the Consumption tier, delete the next line. -->
          <rate-limit-by-key calls='@((int)context.Variables["weir.outage_calls"])' renewal-period='@((int)context.Variables["weir.outage_seconds"])' counter-key='@((string)context.Variables["weir.counter"])' remaining-calls-variable-name="weir.left" />
        </when>
      </choose>
      <!-- The end of the outage limit. -->

      <!-- After the limit, so that a flood writes few of these. An alert matches the words before the colon. -->
      <trace source="weir" severity="error">
        <message>@{
          var status = (int)context.Variables["weir.status"];
          return "Weir gave no decision: " + ((string)context.Variables["weir.credential"] == "Bearer none" ? "no token for the managed identity." : status == 0 ? "no reply." : "status " + status + ".");
        }</message>
      </trace>
      <choose>
        <!-- A flood can cause the host's 429, so that refuses unless the gateway's limit has counted the call. -->
        <when condition='@(!(bool)context.Variables["weir.open"] || (int)context.Variables["weir.status"] == 429 &amp;&amp; !context.Variables.ContainsKey("weir.left"))'>
          <set-variable name="weir.status" value='@((bool)context.Variables["weir.open"] ? 429 : 503)' />
          <return-response>
            <set-status code='@((int)context.Variables["weir.status"])' reason='@((bool)context.Variables["weir.open"] ? "Too Many Requests" : "Service Unavailable")' />
            <set-header name="Content-Type">
              <value>application/json</value>
            </set-header>
            <set-header name="Retry-After">
              <value>1</value>
            </set-header>
            <set-body>@("{\"code\":" + context.Variables["weir.status"] + ",\"message\":\"The rate limiter is unavailable. Try again in 1 second.\"}")</set-body>
          </return-response>
        </when>
      </choose>
    </otherwise>
  </choose>
</fragment>
